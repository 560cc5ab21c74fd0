#include "print/listing.h"

#include "print/text_cache.h"
#include "stream/reader.h"

/* The columns that follow a sample's addresses and names. */
#define DETAILS                                                                                    \
	(COLUMN_END | COLUMN_COUNT | COLUMN_SRCLINE | COLUMN_BRSTACK | COLUMN_INSN | COLUMN_DISASM)

#define SHORT_TEXT 32

struct thread_name {
	int32_t tid;
	char comm[16]; /* as long as the kernel's */
};

struct listing {
	struct sampler sampler;
	struct text_cache cache;
	struct output *out;
	struct table names; /* for the lines of maps, which have no task */
};

/* Copies of a fixed size take no branch. A column's texts are mostly all short, or all long. */
static inline char *copy(char *to, const uint8_t *row, struct cached_text text)
{
	const uint8_t *from = row + text.start;

	if (text.size <= SHORT_TEXT)
		memcpy(to, from, SHORT_TEXT);
	else if (likely(text.size <= TEXT_SLACK))
		memcpy(to, from, TEXT_SLACK);
	else
		memcpy(to, from, text.size);
	return to + text.size;
}

static inline void put(struct listing *listing, const struct cached_text *texts, size_t count)
{
	const uint8_t *row = listing->cache.fmt.row.text.items;
	size_t room = TEXT_SLACK;

#pragma GCC unroll 8
	for (size_t i = 0; i < count; i++)
		room += texts[i].size;

	char *to = output_reserve(listing->out, room);

#pragma GCC unroll 8
	for (size_t i = 0; i < count; i++)
		to = copy(to, row, texts[i]);
	output_commit(listing->out, to);
}

/* C may evaluate the arguments in any order, so formatting one must not invalidate another. */
#define PUT(listing, ...)                                                                          \
	do {                                                                                       \
		const struct cached_text texts[] = { __VA_ARGS__ };                                \
		put(listing, texts, ARRAY_SIZE(texts));                                            \
	} while (0)

static void put_once(struct listing *listing, struct cached_text text)
{
	PUT(listing, text);
	text_cache_drop(&listing->cache, text);
}

static void put_details(struct listing *listing, const struct sample *sample)
{
	struct text_cache *cache = &listing->cache;
	unsigned columns = cache->fmt.columns;

	if (columns & (COLUMN_END | COLUMN_COUNT))
		PUT(listing, part_text(cache, sample->from, PART_EXTENT));
	if (columns & COLUMN_SRCLINE)
		PUT(listing, part_text(cache, sample->from, PART_SOURCE));
	if (columns & COLUMN_BRSTACK && sample->history)
		put_once(listing,
			 FORMATTED(cache, cache->style->history(&cache->fmt, sample->history)));
	if (columns & (COLUMN_INSN | COLUMN_DISASM))
		PUT(listing, part_text(cache, sample->from, PART_CODE));
}

static void list_gap(struct listing *listing, const struct sample *sample)
{
	struct text_cache *cache = &listing->cache;

	put_once(listing, FORMATTED(cache, {
			 format_begin_line(&cache->fmt, "gap");
			 cache->style->gap(&cache->fmt, sample, listing->sampler.reader.time);
		 }));
}

static void put_sample(struct listing *listing, const struct sample *sample)
{
	static const enum line_part first_parts[] = { [SAMPLE_BRANCH] = PART_BRANCH_FROM,
						      [SAMPLE_INSTRUCTION] = PART_INSTRUCTION,
						      [SAMPLE_RANGE] = PART_RANGE };
	struct text_cache *cache = &listing->cache;
	const struct line_head *head = head_of(cache, sample->kind, &sample->actor);

	PUT(listing, head->opening, time_text(cache, listing->sampler.reader.time), head->trace_id,
	    event_text(cache, sample->kind, sample->flags),
	    part_text(cache, sample->from, first_parts[sample->kind]));
	if (sample->kind == SAMPLE_BRANCH)
		PUT(listing, part_text(cache, sample->to, PART_BRANCH_TO));
	if (cache->fmt.columns & DETAILS)
		put_details(listing, sample);
}

static void list_sample(void *self, const struct sample *sample)
{
	struct listing *listing = self;

	text_cache_trim(&listing->cache);
	if (unlikely(sample->kind == SAMPLE_GAP))
		list_gap(listing, sample);
	else
		put_sample(listing, sample);
	PUT(listing, listing->cache.closing);
}

/* The same lines as list_sample() writes, where there are no details. */
static void list_branches(void *self, const struct actor *actor, const struct branch *branches,
			  size_t count)
{
	struct listing *listing = self;
	struct text_cache *cache = &listing->cache;

	text_cache_trim(cache);

	struct line_head head = *head_of(cache, SAMPLE_BRANCH, actor);
	struct cached_text time = time_text(cache, listing->sampler.reader.time);

	for (const struct branch *branch = branches; branch < branches + count; branch++)
		PUT(listing, head.opening, time, head.trace_id,
		    event_text(cache, SAMPLE_BRANCH, branch->flags),
		    part_text(cache, (struct place){ branch->from, branch->at, NULL },
			      PART_BRANCH_FROM),
		    part_text(cache, (struct place){ .block = branch->to }, PART_BRANCH_TO),
		    cache->closing);
}

static void list_map(struct listing *listing, const struct map_record *map)
{
	const struct thread_name *name = table_get(&listing->names, &map->tid);
	struct text_cache *cache = &listing->cache;
	struct formatter *fmt = &cache->fmt;

	put_once(listing, FORMATTED(cache, {
			 format_begin_line(fmt, "map");
			 cache->style->actor(fmt, name->comm, map->pid, map->tid, map->cpu);
			 if (fmt->columns & COLUMN_TIME)
				 cache->style->time(fmt, map->time);
			 cache->style->map(fmt, map);
		 }));
	PUT(listing, cache->closing);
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

/* The default columns depend on the catalog, and every cached text on the columns. */
static void reset_columns(struct listing *listing)
{
	struct formatter *fmt = &listing->cache.fmt;

	fmt->columns =
		columns_apply(&fmt->options->columns, default_columns(fmt->options, fmt->catalog));
	text_cache_empty(&listing->cache);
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
	made->cache.fmt = (struct formatter){ .row.json = options->json,
					      .options = options,
					      .catalog = &made->sampler.reader.catalog };
	made->cache.style = options->json ? &json_style : &perf_style;
	made->out = out;
	made->names = TABLE(struct thread_name, tid);
	reset_columns(made);
	return NULL;
}

struct error *listing_add(struct listing *listing, const struct frame *frame,
			  const struct record *record)
{
	bool shows_maps = listing->cache.fmt.options->show_maps;

	TRY(flow_read(&listing->sampler.reader, frame, record));
	if (frame->type == FRAME_MAP && shows_maps)
		list_map(listing, &record->map);
	else if (frame->type == FRAME_COMM && shows_maps)
		name_thread(listing, &record->comm);
	else if (frame->type == FRAME_TASK || frame->type == FRAME_SOURCE)
		text_cache_forget_heads(&listing->cache);
	else if (frame->type == FRAME_RESET || frame->type == FRAME_TIMEBASE)
		reset_columns(listing);
	return NULL;
}

void listing_finish(struct listing *listing)
{
	if (!listing)
		return;
	sampler_finish(&listing->sampler);
	sampler_free(&listing->sampler);
	text_cache_free(&listing->cache);
	table_free(&listing->names);
	free(listing);
}
