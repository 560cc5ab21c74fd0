/*
 * A program runs the same instructions over and over, so each part of a line is worded once, into
 * the pen's row, and from then on only copied.
 */
#include "print/listing.h"

#include "stream/reader.h"

#define CACHE_LIMIT (32 * MIB)

/* Text up to this long is copied with a fixed size, which takes no branch. */
#define SHORT_TEXT 128

/* Text in the pen's row. */
struct text {
	uint32_t start; /* 0 until it has been worded */
	uint32_t size;
};

enum part {
	PART_FROM,
	PART_TO,
	PART_EXTENT,
	PART_SOURCE,
	PART_CODE,
	PART_COUNT
};

/* A line up to its time. */
struct head {
	struct actor actor;
	struct text text, trace_id;
};

struct thread_name {
	int32_t tid;
	char comm[16]; /* as long as the kernel's */
};

struct listing {
	struct sampler sampler;
	struct pen pen;
	const struct style *style;
	struct output *out;
	struct table names; /* for the lines of maps, which have no task */

	/* The cache */
	VEC(struct head) heads; /* by source, and kind of sample */
	struct text events[BRANCH_FLAGS_END + 1], closing;
	VEC(uint32_t) first_texts; /* by block: where its instructions' parts begin in `texts` */
	VEC(struct text) texts;
	uint64_t time;
	byte_vec time_text;
};

static const char *const type_names[] = { [SAMPLE_BRANCH] = "branch",
					  [SAMPLE_INSTRUCTION] = "instruction",
					  [SAMPLE_RANGE] = "range",
					  [SAMPLE_GAP] = "gap" };

/* Runs a statement that appends to the pen's row, and yields what it wrote. */
#define WORDED(listing, statement)                                                                 \
	({                                                                                         \
		byte_vec *words = &(listing)->pen.row.text;                                        \
		size_t start = words->count;                                                       \
		statement;                                                                         \
		(void)vec_reserve(words, SHORT_TEXT);                                              \
		(struct text){ (uint32_t)start, (uint32_t)(words->count - start) };                \
	})

static void empty_cache(struct listing *listing)
{
	listing->pen.row.text.count = listing->texts.count = 0;
	listing->heads.count = listing->first_texts.count = 0;
	memset(listing->events, 0, sizeof(listing->events));

	/* Index 0 of both means "not yet". */
	vec_push(&listing->pen.row.text, 0);
	vec_push(&listing->texts, (struct text){ 0 });
	listing->closing = WORDED(listing, row_put(&listing->pen.row, listing->style->closing));
}

static inline void copy(struct output *out, const uint8_t *text, size_t size)
{
	char *to = output_reserve(out, MAX(size, SHORT_TEXT));

	if (likely(size <= SHORT_TEXT))
		memcpy(to, text, SHORT_TEXT);
	else
		memcpy(to, text, size);
	output_commit(out, to + size);
}

static inline void put(struct listing *listing, struct text text)
{
	copy(listing->out, listing->pen.row.text.items + text.start, text.size);
}

/* For the text last worded, when it is not worth keeping. */
static void put_once(struct listing *listing, struct text text)
{
	put(listing, text);
	listing->pen.row.text.count = text.start;
}

static void word_type(struct listing *listing, const char *type)
{
	if (listing->pen.row.json)
		row_begin(&listing->pen.row, type);
}

static void word_head(struct listing *listing, struct head *head, const struct sample *sample)
{
	const struct actor *actor = &sample->actor;
	const struct catalog *catalog = listing->pen.catalog;
	const struct source_record *source = &catalog->sources.items[actor->source];

	head->actor = *actor;
	head->text = WORDED(listing, {
		word_type(listing, type_names[sample->kind]);
		listing->style->actor(&listing->pen, catalog->tasks.items[actor->task].comm,
				      actor->pid, actor->tid, source->cpu);
	});
	head->trace_id = WORDED(listing, listing->style->trace_id(&listing->pen, source->trace_id));
}

static void put_time(struct listing *listing)
{
	uint64_t time = listing->sampler.reader.time;
	byte_vec *text = &listing->time_text;

	if (unlikely(time != listing->time || !text->count)) {
		struct text worded = WORDED(listing, listing->style->time(&listing->pen, time));

		listing->time = time;
		listing->pen.row.text.count = worded.start;
		text->count = 0;
		memcpy(vec_reserve(text, SHORT_TEXT), listing->pen.row.text.items + worded.start,
		       SHORT_TEXT);
		text->count = worded.size;
	}
	copy(listing->out, text->items, text->count);
}

static inline void put_head(struct listing *listing, const struct sample *sample)
{
	struct head *head =
		vec_at(&listing->heads, sample->actor.source * SAMPLE_GAP + sample->kind);

	if (unlikely(!head->text.start ||
		     memcmp(&head->actor, &sample->actor, sizeof(head->actor)) != 0))
		word_head(listing, head, sample);
	put(listing, head->text);
	if (listing->pen.columns & COLUMN_TIME)
		put_time(listing);
	if (listing->pen.columns & COLUMN_TRACEID)
		put(listing, head->trace_id);
}

static inline void put_event(struct listing *listing, const struct sample *sample)
{
	struct text *text =
		&listing->events[sample->kind == SAMPLE_BRANCH ? sample->flags : BRANCH_FLAGS_END];

	if (unlikely(!text->start))
		*text = WORDED(listing,
			       listing->style->event(&listing->pen, sample->kind, sample->flags));
	if (text->size)
		put(listing, *text);
}

static void word_part(struct listing *listing, const struct place *place, enum part part)
{
	const struct style *style = listing->style;
	struct pen *pen = &listing->pen;
	struct site site = place_site(pen->catalog, *place);

	if (part == PART_EXTENT)
		style->extent(pen, &pen->catalog->blocks.items[place->block]);
	else if (part == PART_FROM)
		style->from(pen, &site);
	else if (part == PART_TO)
		style->to(pen, &site);
	else if (part == PART_SOURCE)
		style->source(pen, &site);
	else
		style->code(pen, &site, it_state_at(pen->catalog, *place));
}

/* A block has a text for each part at each halfword. */
static size_t text_index(uint32_t at, enum part part)
{
	return (size_t)at / 2 * PART_COUNT + part;
}

static void put_new_part(struct listing *listing, const struct place *place, enum part part)
{
	uint32_t size = listing->pen.catalog->blocks.items[place->block].size;
	struct text text = WORDED(listing, word_part(listing, place, part));

	if (!place->block || size > BLOCK_MAX_CODE) {
		put_once(listing, text);
		return;
	}

	uint32_t *first = vec_at(&listing->first_texts, place->block);

	if (!*first) {
		*first = (uint32_t)listing->texts.count;
		(void)vec_at(&listing->texts, *first + text_index(size, PART_COUNT - 1));
	}
	listing->texts.items[*first + text_index(place->at, part)] = text;
	put(listing, text);
}

static inline void put_part(struct listing *listing, const struct place *place, enum part part)
{
	uint32_t first = place->block < listing->first_texts.count
				 ? listing->first_texts.items[place->block]
				 : 0;
	struct text text = listing->texts.items[first ? first + text_index(place->at, part) : 0];

	if (likely(text.start))
		put(listing, text);
	else
		put_new_part(listing, place, part);
}

static void put_details(struct listing *listing, const struct sample *sample)
{
	struct pen *pen = &listing->pen;

	if (pen->columns & (COLUMN_END | COLUMN_COUNT))
		put_part(listing, &sample->from, PART_EXTENT);
	if (pen->columns & COLUMN_SRCLINE)
		put_part(listing, &sample->from, PART_SOURCE);
	if (pen->columns & COLUMN_BRSTACK && sample->history)
		put_once(listing, WORDED(listing, listing->style->history(pen, sample->history)));
	if (pen->columns & (COLUMN_INSN | COLUMN_DISASM))
		put_part(listing, &sample->from, PART_CODE);
}

static void list_gap(struct listing *listing, const struct sample *sample)
{
	put_once(listing, WORDED(listing, {
			 word_type(listing, type_names[SAMPLE_GAP]);
			 listing->style->gap(&listing->pen, sample, listing->sampler.reader.time);
		 }));
	put(listing, listing->closing);
}

static void list_sample(void *self, const struct sample *sample)
{
	struct listing *listing = self;

	if (unlikely(listing->pen.row.text.count + listing->texts.count * sizeof(struct text) >
		     CACHE_LIMIT))
		empty_cache(listing);
	if (unlikely(sample->kind == SAMPLE_GAP)) {
		list_gap(listing, sample);
		return;
	}
	put_head(listing, sample);
	put_event(listing, sample);
	put_part(listing, &sample->from, PART_FROM);
	if (sample->kind == SAMPLE_BRANCH && listing->pen.columns & COLUMN_ADDR)
		put_part(listing, &sample->to, PART_TO);
	if (listing->pen.columns >= COLUMN_END)
		put_details(listing, sample);
	put(listing, listing->closing);
}

static void list_map(struct listing *listing, const struct map_record *map)
{
	const struct thread_name *name = table_get(&listing->names, &map->tid);
	struct pen *pen = &listing->pen;

	put_once(listing, WORDED(listing, {
			 word_type(listing, "map");
			 listing->style->actor(pen, name->comm, map->pid, map->tid, map->cpu);
			 if (pen->columns & COLUMN_TIME)
				 listing->style->time(pen, map->time);
			 listing->style->map(pen, map);
		 }));
	put(listing, listing->closing);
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
	struct pen *pen = &listing->pen;

	pen->columns =
		columns_apply(&pen->options->columns, default_columns(pen->options, pen->catalog));
	empty_cache(listing);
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
					.sample = list_sample };

	sampler_init(&made->sampler, stages, &client, made);
	made->pen = (struct pen){ .row.json = options->json,
				  .options = options,
				  .catalog = &made->sampler.reader.catalog };
	made->style = options->json ? &json_style : &perf_style;
	made->out = out;
	made->names = TABLE(struct thread_name, tid);
	take_stock(made);
	return NULL;
}

struct error *listing_add(struct listing *listing, const struct frame *frame,
			  const struct record *record)
{
	bool shows_maps = listing->pen.options->show_maps;

	TRY(flow_read(&listing->sampler.reader, frame, record));
	if (frame->type == FRAME_MAP && shows_maps)
		list_map(listing, &record->map);
	else if (frame->type == FRAME_COMM && shows_maps)
		name_thread(listing, &record->comm);
	else if (frame->type == FRAME_TASK || frame->type == FRAME_SOURCE)
		listing->heads.count = 0;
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
	pen_free(&listing->pen);
	table_free(&listing->names);
	vec_free(&listing->heads);
	vec_free(&listing->first_texts);
	vec_free(&listing->texts);
	vec_free(&listing->time_text);
	free(listing);
}
