#include "print/listing.h"

#include "print/phrasebook.h"
#include "stream/reader.h"

/* The columns that follow a sample's addresses and names. */
#define DETAILS                                                                                    \
	(COLUMN_END | COLUMN_COUNT | COLUMN_SRCLINE | COLUMN_BRSTACK | COLUMN_INSN | COLUMN_DISASM)

#define SHORT_PHRASE 32

struct thread_name {
	int32_t tid;
	char comm[16]; /* as long as the kernel's */
};

struct listing {
	struct sampler sampler;
	struct phrasebook book;
	struct output *out;
	struct table names; /* for the lines of maps, which have no task */
};

/* Copies of a fixed size take no branch. A column's phrases are mostly all short, or all long. */
static inline char *copy(char *to, const uint8_t *row, struct phrase phrase)
{
	const uint8_t *from = row + phrase.start;

	if (phrase.size <= SHORT_PHRASE)
		memcpy(to, from, SHORT_PHRASE);
	else if (likely(phrase.size <= PHRASE_SLACK))
		memcpy(to, from, PHRASE_SLACK);
	else
		memcpy(to, from, phrase.size);
	return to + phrase.size;
}

static inline void put(struct listing *listing, const struct phrase *phrases, size_t count)
{
	const uint8_t *row = listing->book.pen.row.text.items;
	size_t room = PHRASE_SLACK;

#pragma GCC unroll 8
	for (size_t i = 0; i < count; i++)
		room += phrases[i].size;

	char *to = output_reserve(listing->out, room);

#pragma GCC unroll 8
	for (size_t i = 0; i < count; i++)
		to = copy(to, row, phrases[i]);
	output_commit(listing->out, to);
}

/* The phrases are worded in any order, and none displaces another. */
#define PUT(listing, ...)                                                                          \
	do {                                                                                       \
		const struct phrase phrases[] = { __VA_ARGS__ };                                   \
		put(listing, phrases, ARRAY_SIZE(phrases));                                        \
	} while (0)

static void put_once(struct listing *listing, struct phrase phrase)
{
	PUT(listing, phrase);
	phrasebook_drop(&listing->book, phrase);
}

static void put_details(struct listing *listing, const struct sample *sample)
{
	struct phrasebook *book = &listing->book;
	unsigned columns = book->pen.columns;

	if (columns & (COLUMN_END | COLUMN_COUNT))
		PUT(listing, part_phrase(book, sample->from, PART_EXTENT));
	if (columns & COLUMN_SRCLINE)
		PUT(listing, part_phrase(book, sample->from, PART_SOURCE));
	if (columns & COLUMN_BRSTACK && sample->history)
		put_once(listing, WORDED(book, book->style->history(&book->pen, sample->history)));
	if (columns & (COLUMN_INSN | COLUMN_DISASM))
		PUT(listing, part_phrase(book, sample->from, PART_CODE));
}

static void list_gap(struct listing *listing, const struct sample *sample)
{
	struct phrasebook *book = &listing->book;

	put_once(listing, WORDED(book, {
			 pen_begin_line(&book->pen, "gap");
			 book->style->gap(&book->pen, sample, listing->sampler.reader.time);
		 }));
}

static void put_sample(struct listing *listing, const struct sample *sample)
{
	static const enum part first_parts[] = { [SAMPLE_BRANCH] = PART_LEAVING,
						 [SAMPLE_INSTRUCTION] = PART_INSTRUCTION,
						 [SAMPLE_RANGE] = PART_BEGINNING };
	struct phrasebook *book = &listing->book;
	const struct head *head = head_of(book, sample->kind, &sample->actor);

	PUT(listing, head->opening, time_phrase(book, listing->sampler.reader.time), head->trace_id,
	    event_phrase(book, sample->kind, sample->flags),
	    part_phrase(book, sample->from, first_parts[sample->kind]));
	if (sample->kind == SAMPLE_BRANCH)
		PUT(listing, part_phrase(book, sample->to, PART_ARRIVING));
	if (book->pen.columns & DETAILS)
		put_details(listing, sample);
}

static void list_sample(void *self, const struct sample *sample)
{
	struct listing *listing = self;

	phrasebook_trim(&listing->book);
	if (unlikely(sample->kind == SAMPLE_GAP))
		list_gap(listing, sample);
	else
		put_sample(listing, sample);
	PUT(listing, listing->book.closing);
}

/* The same lines as list_sample() writes, where there are no details. */
static void list_branches(void *self, const struct actor *actor, const struct branch *branches,
			  size_t count)
{
	struct listing *listing = self;
	struct phrasebook *book = &listing->book;

	phrasebook_trim(book);

	struct head head = *head_of(book, SAMPLE_BRANCH, actor);
	struct phrase time = time_phrase(book, listing->sampler.reader.time);

	for (const struct branch *branch = branches; branch < branches + count; branch++)
		PUT(listing, head.opening, time, head.trace_id,
		    event_phrase(book, SAMPLE_BRANCH, branch->flags),
		    part_phrase(book, (struct place){ branch->from, branch->at, NULL },
				PART_LEAVING),
		    part_phrase(book, (struct place){ .block = branch->to }, PART_ARRIVING),
		    book->closing);
}

static void list_map(struct listing *listing, const struct map_record *map)
{
	const struct thread_name *name = table_get(&listing->names, &map->tid);
	struct phrasebook *book = &listing->book;
	struct pen *pen = &book->pen;

	put_once(listing, WORDED(book, {
			 pen_begin_line(pen, "map");
			 book->style->actor(pen, name->comm, map->pid, map->tid, map->cpu);
			 if (pen->columns & COLUMN_TIME)
				 book->style->time(pen, map->time);
			 book->style->map(pen, map);
		 }));
	PUT(listing, book->closing);
}

static void name_thread(struct listing *listing, const struct comm_record *comm)
{
	struct thread_name *name = table_get(&listing->names, &comm->tid);

	strncpy(name->comm, comm->name, sizeof(name->comm) - 1);
}

static unsigned default_columns(const struct listing_options *options,
				const struct catalog *catalog)
{
	unsigned columns = COLUMN_COMM | COLUMN_TID | COLUMN_CPU | COLUMN_PERIOD | COLUMN_EVENT |
			   COLUMN_IP | COLUMN_DSO;

	if (options->ranges)
		return COLUMN_TRACEID | COLUMN_IP | COLUMN_END | COLUMN_COUNT;
	if (options->json)
		columns |=
			COLUMN_PID | COLUMN_FLAGS | (options->itrace.history ? COLUMN_BRSTACK : 0);
	if (options->itrace.branches)
		columns |= COLUMN_ADDR;
	if (catalog->stages & STAGE_SYMBOLIZE)
		columns |= COLUMN_SYM | COLUMN_SYMOFF;
	if (catalog->timebase.timebase != TIMEBASE_NONE)
		columns |= COLUMN_TIME;
	return columns;
}

/* Starts afresh from what the catalog now says. */
static void take_stock(struct listing *listing)
{
	struct pen *pen = &listing->book.pen;

	pen->columns =
		columns_apply(&pen->options->columns, default_columns(pen->options, pen->catalog));
	phrasebook_empty(&listing->book);
}

struct error *listing_new(struct listing **listing, const struct listing_options *options,
			  uint32_t stages, struct output *out)
{
	unsigned named = options->columns.named;
	uint32_t needs = named & COLUMN_SRCLINE			? STAGE_LINES
			 : named & (COLUMN_SYM | COLUMN_SYMOFF) ? STAGE_SYMBOLIZE
								: 0;

	TRY(stream_require(stages, STAGE_ORDER | STAGE_DECODE | needs));

	struct listing *made = *listing = xcalloc(1, sizeof(*made));
	struct sample_client client = { .itrace = options->itrace,
					.ranges = options->ranges,
					.sample = list_sample,
					.branches = named & DETAILS ? NULL : list_branches };

	sampler_init(&made->sampler, stages, &client, made);
	made->book.pen = (struct pen){ .row.json = options->json,
				       .options = options,
				       .catalog = &made->sampler.reader.catalog };
	made->book.style = options->json ? &json_style : &perf_style;
	made->out = out;
	made->names = TABLE(struct thread_name, tid);
	take_stock(made);
	return NULL;
}

struct error *listing_add(struct listing *listing, const struct frame *frame,
			  const struct record *record)
{
	bool shows_maps = listing->book.pen.options->show_maps;

	TRY(flow_read(&listing->sampler.reader, frame, record));
	if (frame->type == FRAME_MAP && shows_maps)
		list_map(listing, &record->map);
	else if (frame->type == FRAME_COMM && shows_maps)
		name_thread(listing, &record->comm);
	else if (frame->type == FRAME_TASK || frame->type == FRAME_SOURCE)
		phrasebook_forget_heads(&listing->book);
	else if (frame->type == FRAME_RESET || frame->type == FRAME_TIMEBASE)
		take_stock(listing);
	return NULL;
}

void listing_finish(struct listing *listing)
{
	if (!listing)
		return;
	sampler_finish(&listing->sampler);
	sampler_free(&listing->sampler);
	phrasebook_free(&listing->book);
	table_free(&listing->names);
	free(listing);
}
