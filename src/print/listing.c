#include "print/listing.h"

#include "image/source_files.h"
#include "print/events.h"
#include "print/text_cache.h"
#include "stream/reader.h"

/* The columns that need a tracker. */
#define TRACKED (COLUMN_CALLINDENT | COLUMN_BRSTACKINSN | COLUMN_IPC | COLUMN_SRCCODE)

/* The columns that list_branches() does not write. */
#define DETAILS                                                                                    \
	(COLUMNS_OF_RANGES | COLUMN_SRCLINE | COLUMNS_OF_HISTORY | COLUMNS_OF_CODE | TRACKED)

#define SHORT_TEXT 32
#define USUAL_PLACE 96 /* an address, a name and a path */
#define MANY_BRANCHES 3

struct listing {
	struct sampler sampler;
	struct text_cache cache;
	struct tracker tracker;
	struct source_files source_files;
	struct output *out;
	struct listed_events events;
	uint64_t origin; /* of the times that are shown */
	bool has_origin;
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

/* Writes what one of the style's functions makes of its arguments. */
#define PUT_ONCE(listing, part, ...)                                                               \
	put_once(listing,                                                                          \
		 FORMATTED(&(listing)->cache,                                                      \
			   (listing)->cache.style->part(&(listing)->cache.fmt, __VA_ARGS__)))

/* The time of the line that is being written. */
static inline struct cached_text line_time(struct listing *listing, uint64_t time)
{
	enum time_origin from = listing->cache.fmt.options->time_origin;

	if (likely(from == TIME_ABSOLUTE))
		return time_text(&listing->cache, time, 0);

	uint64_t origin = listing->has_origin ? listing->origin : time;

	listing->origin = from == TIME_FROM_PREVIOUS ? time : origin;
	listing->has_origin = time; /* what perf knew when it started is dated 0 */
	return time_text(&listing->cache, time, origin);
}

static void put_recent(struct listing *listing, const struct sample *sample)
{
	size_t count;
	const struct past_instruction *first = tracker_recent(&listing->tracker, sample, &count);

	PUT_ONCE(listing, recent, first, count);
}

static void put_ipc(struct listing *listing, const struct sample *sample)
{
	struct ipc ipc = tracker_take_ipc(&listing->tracker, sample);

	if (ipc.cycles)
		PUT_ONCE(listing, ipc, ipc);
}

static void put_source_text(struct listing *listing, const struct sample *sample)
{
	const struct catalog *catalog = listing->cache.fmt.catalog;
	const struct line_record *line =
		&catalog->lines.items[place_site(catalog, sample->from).names.line];

	if (!line->id || !tracker_line_changes(&listing->tracker, sample, line->id))
		return;

	autofree char *text = source_files_line(&listing->source_files, line->file, line->number);

	if (text)
		PUT_ONCE(listing, source_text, line->number, text);
}

static void put_details(struct listing *listing, const struct sample *sample)
{
	struct text_cache *cache = &listing->cache;
	unsigned columns = cache->fmt.columns;

	if (columns & COLUMNS_OF_RANGES)
		PUT(listing, part_text(cache, sample->from, PART_EXTENT));
	if (columns & COLUMN_SRCLINE)
		PUT(listing, part_text(cache, sample->from, PART_SOURCE));
	if (columns & COLUMNS_OF_HISTORY && sample->history)
		PUT_ONCE(listing, history, sample->history);
	if (columns & COLUMN_BRSTACKINSN && sample->kind == SAMPLE_INSTRUCTION)
		put_recent(listing, sample);
	else if (columns & COLUMNS_OF_CODE)
		PUT(listing, part_text(cache, sample->from, PART_CODE));
	if (columns & COLUMN_IPC)
		put_ipc(listing, sample);
	if (columns & COLUMN_SRCCODE)
		put_source_text(listing, sample);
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
	uint32_t chain = cache->fmt.options->itrace.chain;

	PUT(listing, head->opening, line_time(listing, listing->sampler.reader.time),
	    head->trace_id, event_text(cache, sample->kind, sample->flags));
	if (cache->fmt.columns & COLUMN_CALLINDENT)
		PUT_ONCE(listing, indent, sample, tracker_depth(&listing->tracker, sample));
	if (chain && sample->kind == SAMPLE_INSTRUCTION)
		PUT_ONCE(listing, chain, tracker_chain(&listing->tracker, sample, chain));
	else
		PUT(listing, part_text(cache, sample->from, first_parts[sample->kind]));
	if (sample->kind == SAMPLE_BRANCH)
		PUT(listing, part_text(cache, sample->to, PART_BRANCH_TO));
	if (cache->fmt.columns & DETAILS)
		put_details(listing, sample);
}

static void list_events(struct listing *listing, uint64_t until)
{
	struct text_cache *cache = &listing->cache;

	for (const struct listed_event *event;
	     (event = listed_events_next(&listing->events, until));) {
		const struct record *record = &event->record;

		put_once(listing,
			 FORMATTED(cache, format_begin_line(&cache->fmt,
							    record_layouts[record->type].name)));
		PUT_ONCE(listing, actor, event->comm, event->pid, event->tid, event->cpu);
		PUT(listing, line_time(listing, record->time));
		PUT_ONCE(listing, sideband, record);
		PUT(listing, cache->closing);
	}
}

/* Sideband comes well ahead of the flow, so it waits for its time. */
static bool events_wait(const struct listing_options *options)
{
	return options->show_maps || options->show_tasks || options->show_switches;
}

static void list_sample(void *self, const struct sample *sample)
{
	struct listing *listing = self;

	text_cache_trim(&listing->cache);
	if (unlikely(events_wait(listing->cache.fmt.options)))
		list_events(listing, listing->sampler.reader.time);
	if (unlikely(sample->kind == SAMPLE_GAP))
		list_gap(listing, sample);
	else
		put_sample(listing, sample);
	PUT(listing, listing->cache.closing);
}

static struct cached_text from_text(struct text_cache *cache, uint32_t id)
{
	const struct block *block = &cache->fmt.catalog->blocks.items[id];

	return part_text(cache, (struct place){ id, block->size - block->last_size, NULL },
			 PART_BRANCH_FROM);
}

static inline char *copy_place(char *to, const uint8_t *row, struct cached_text text)
{
	memcpy(to, row + text.start, USUAL_PLACE);
	if (unlikely(text.size > USUAL_PLACE))
		memcpy(to, row + text.start, text.size);
	return to + text.size;
}

/*
 * Writes the lines of the branches whose places have been formatted, while they fit in the output's
 * buffer, and returns how many. `start` is all that precedes the places in a line.
 */
static size_t copy_branches(struct listing *listing, struct cached_text start,
			    const struct branch *branches, size_t count)
{
	const struct block_texts *blocks = listing->cache.blocks.items;
	const uint8_t *row = listing->cache.fmt.row.text.items;
	struct cached_text closing = listing->cache.closing;
	size_t fixed = start.size + closing.size + TEXT_SLACK, done = 0;
	char *to = output_reserve(listing->out, fixed), *end = output_limit(listing->out);

	for (; done < count; done++) {
		struct cached_text from = blocks[branches[done].from].parts[PART_BRANCH_FROM];
		struct cached_text target = blocks[branches[done].to].parts[PART_BRANCH_TO];

		if (unlikely(!from.start || !target.start ||
			     fixed + from.size + target.size > (size_t)(end - to)))
			break;
		to = copy_place(copy_place(copy(to, row, start), row, from), row, target);
		to = copy(to, row, closing);
	}
	output_commit(listing->out, to);
	return done;
}

/* Joins texts into a new one, for text_cache_drop(). */
static struct cached_text join(struct text_cache *cache, const struct cached_text *texts,
			       size_t count)
{
	byte_vec *row = &cache->fmt.row.text;

	return FORMATTED(
		cache, for (size_t i = 0; i < count; i++) {
			(void)vec_reserve(row, texts[i].size + TEXT_SLACK);
			memmove(row->items + row->count, row->items + texts[i].start,
				texts[i].size);
			row->count += texts[i].size;
		});
}

/* The same lines as list_sample() writes, where there are no details. */
static void list_branches(void *self, const struct actor *actor, const struct branch *branches,
			  size_t count)
{
	struct listing *listing = self;
	struct text_cache *cache = &listing->cache;
	const struct catalog *catalog = cache->fmt.catalog;

	text_cache_trim(cache);
	(void)vec_at(&cache->blocks, catalog->blocks.count - 1);

	struct line_head head = *head_of(cache, SAMPLE_BRANCH, actor);
	struct cached_text time = time_text(cache, listing->sampler.reader.time, 0);

	for (size_t i = 0; i < count; i++) {
		struct cached_text event =
			event_text(cache, SAMPLE_BRANCH, branch_flags(catalog, branches[i]));

		/* Only the flags make the start of one line differ from that of the next. */
		if (count - i >= MANY_BRANCHES && !(cache->fmt.columns & COLUMN_FLAGS)) {
			struct cached_text parts[] = { head.opening, time, head.trace_id, event };
			struct cached_text start = join(cache, parts, ARRAY_SIZE(parts));

			i += copy_branches(listing, start, branches + i, count - i);
			text_cache_drop(cache, start);
			if (i == count)
				break;
		}
		PUT(listing, head.opening, time, head.trace_id, event,
		    from_text(cache, branches[i].from),
		    part_text(cache, (struct place){ .block = branches[i].to }, PART_BRANCH_TO),
		    cache->closing);
	}
}

static void list_header(struct listing *listing, const struct recording_record *recording)
{
	struct text_cache *cache = &listing->cache;

	put_once(listing, FORMATTED(cache, format_begin_line(&cache->fmt, "header")));
	PUT_ONCE(listing, header, recording);
	PUT(listing, cache->closing);
}

static void track_steps(void *self, const struct track *track, const uint32_t *steps, size_t count)
{
	tracker_steps(&((struct listing *)self)->tracker, track, steps, count);
}

static void track_mark(void *self, const struct track *track, const struct mark *mark)
{
	tracker_mark(&((struct listing *)self)->tracker, track, mark);
}

static void track_reset(void *self)
{
	tracker_reset(&((struct listing *)self)->tracker);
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
	listing->sampler.reader.ignores =
		(fmt->columns & COLUMN_IPC ? 0U : FLOW_IGNORES_CYCLES) |
		(fmt->columns & COLUMNS_OF_TIME || events_wait(fmt->options) ? 0U
									     : FLOW_IGNORES_TIME);
	text_cache_empty(&listing->cache);
}

struct error *listing_new(struct listing **listing, const struct listing_options *options,
			  uint32_t stages, struct output *out)
{
	static const struct flow_visitor tracking = { .steps = track_steps,
						      .mark = track_mark,
						      .reset = track_reset };
	unsigned named = options->columns.named;
	uint32_t needs = named & COLUMNS_OF_LINES     ? STAGE_LINES
			 : named & COLUMNS_OF_SYMBOLS ? STAGE_SYMBOLIZE
						      : 0;

	TRY(stream_require(stages, STAGE_ORDER | STAGE_DECODE | needs));

	struct listing *made = *listing = xcalloc(1, sizeof(*made));
	struct sample_client client = {
		.itrace = options->itrace,
		.ranges = options->ranges,
		.sample = list_sample,
		.branches = named & DETAILS || options->time_origin || events_wait(options)
				    ? NULL
				    : list_branches,
		.observer = named & TRACKED || options->itrace.chain ? &tracking : NULL
	};

	sampler_init(&made->sampler, stages, &client, made);
	made->tracker.keeps_stacks = named & COLUMN_CALLINDENT || options->itrace.chain;
	made->tracker.recent_branches = named & COLUMN_BRSTACKINSN ? options->itrace.history : 0;
	tracker_start(&made->tracker, &made->sampler.reader);
	made->cache.fmt =
		(struct formatter){ .row.json = options->json,
				    .options = options,
				    .catalog = &made->sampler.reader.catalog,
				    .disassembler.catalog = &made->sampler.reader.catalog };
	made->cache.style = options->json ? &json_style : &perf_style;
	made->out = out;
	made->events = (struct listed_events){ options->show_maps, options->show_tasks,
					       .switches = options->show_switches };
	reset_columns(made);
	return NULL;
}

struct error *listing_add(struct listing *listing, const struct frame *frame,
			  const struct record *record)
{
	const struct listing_options *options = listing->cache.fmt.options;

	TRY(flow_read(&listing->sampler.reader, frame, record));
	if (frame_is_sideband(frame->type)) {
		bool waits = events_wait(options) &&
			     listing->sampler.reader.catalog.timebase.timebase == TIMEBASE_PERF;

		listed_events_add(&listing->events, record);
		list_events(listing, waits ? 0 : UINT64_MAX);
	}
	if (frame->type == FRAME_RECORDING && options->show_header)
		list_header(listing, &record->recording);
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
	list_events(listing, UINT64_MAX);
	tracker_free(&listing->tracker);
	source_files_free(&listing->source_files);
	sampler_free(&listing->sampler);
	text_cache_free(&listing->cache);
	listed_events_free(&listing->events);
	free(listing);
}
