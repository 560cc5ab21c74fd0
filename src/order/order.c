#include "order/order.h"

#include "order/chunk_bounds.h"
#include "order/merge.h"
#include "stream/catalog.h"

#define MAX_INPUTS 16384

/* Longer runs are held in parts, so that no input needs much memory. */
#define PART_SIZE (64 * KIB)

struct input_entry {
	struct input_key {
		int32_t source, queue;
	} key;
	struct merge_input *input;
};

struct order {
	const struct order_options *options;
	struct catalog catalog;
	struct spill spill;
	struct clock clock;
	bool clock_chosen;
	struct spill_sorter arrivals; /* runs whose place among their source's is not yet certain */
	uint64_t last_aux_time, aux_count;
	uint64_t round;	  /* the time of the last round that was not passed over */
	size_t new_runs;  /* since then */
	uint64_t flushed; /* the frontier when the merge was last flushed */
	struct chunk_bounds bounds;
	struct table inputs;
	VEC(struct merge_input *) resumed;
	struct merge merge;
};

static struct error *hold_run(struct order *order, const struct run *run, const uint8_t *bytes)
{
	struct queued held = {
		.time = run->before, .chunk = run->chunk, .queue = run->queue, .source = run->source
	};
	size_t at = 0;

	do {
		struct bytes part = { bytes + at, MIN(run->size - at, PART_SIZE) };

		TRY(spill_sorter_add(&order->arrivals, held, part,
				     (struct bytes){ (const void *)run, sizeof(*run) }));
		at += part.size;
	} while (at < run->size);
	return NULL;
}

static struct error *hold_runs(struct order *order, const struct frame *frame)
{
	struct trace trace;

	TRY(trace_parse(frame, false, &trace));
	for (const struct run *run = trace.runs; run < trace.runs + trace.header.run_count; run++) {
		TRY(hold_run(order, run, trace.bytes));
		trace.bytes += run->size;
		order->new_runs++;
	}
	return NULL;
}

static struct merge_input *input_of(struct order *order, const struct source_record *source,
				    int32_t queue)
{
	struct input_key key = { source->id, order->merge.inputs_share_sources ? queue : NONE };

	if (order->inputs.count >= MAX_INPUTS && !table_find(&order->inputs, &key))
		key.queue = NONE;

	struct input_entry *entry = table_get(&order->inputs, &key);

	if (!entry->input)
		entry->input = merge_input_new(source, &order->spill, &order->clock);
	return entry->input;
}

static struct error *settle_run(struct order *order, struct queued run)
{
	const struct source_record *source = catalog_source(&order->catalog, run.source);
	struct merge_input *input = input_of(order, source, run.queue);

	run.after = chunk_bounds_add(&order->bounds, source, run.queue, run.time,
				     run.bytes.size > sizeof(struct run));

	/* Among equal times, as when timestamps are stuck, the order of the AUX records decides. */
	order->aux_count += run.time != order->last_aux_time;
	order->last_aux_time = run.time;
	run.serial = order->aux_count * MAX_SOURCES + run.source;
	if (!merge_input_has_piece(input) && !spill_fifo_first(&input->runs))
		vec_push(&order->resumed, input);
	return merge_input_add(input, run);
}

/* Moves the runs of chunks that ended by `time` to their inputs. */
static struct error *settle(struct order *order, uint64_t time)
{
	for (const struct queued *first; (first = spill_sorter_first(&order->arrivals, time));) {
		struct queued run = *first;

		TRY(spill_sorter_pop(&order->arrivals));
		TRY(settle_run(order, run));
	}
	vec_each(input, &order->resumed)
		TRY(merge_resume(&order->merge, *input));
	order->resumed.count = 0;
	return NULL;
}

/* No trace still to come began before this. A source that has not been heard from keeps it at 0. */
static uint64_t find_floor(const struct order *order, uint64_t limit)
{
	vec_each(source, &order->catalog.sources) {
		if (limit && source_traces_instructions(source)) {
			uint64_t next = chunk_bounds_next(&order->bounds, source);

			limit = MIN(limit, next);
		}
	}
	return limit;
}

static void choose_clock(struct order *order)
{
	const struct catalog *catalog = &order->catalog;

	if (order->clock_chosen)
		return;
	order->clock.timed = catalog->recording.timed;
	clock_choose(&order->clock, order->options->clock, catalog->sources.items,
		     catalog->sources.count);
	RECORD_WRITE(order->merge.out, FRAME_TIMEBASE, timebase, order->clock.timebase);
	order->clock_chosen = true;

	/* Only timestamps say in which order two threads' queues used a CPU: each gets an input. */
	order->merge.inputs_share_sources = catalog->recording.per_thread && !order->clock.timed &&
					    clock_uses_timestamps(&order->clock);
}

/* The time by which a chunk must have ended to be released. Those that ended by `settled` are in
 * their inputs, and none still to come began before `floor`. */
static uint64_t find_frontier(const struct order *order, uint64_t settled, uint64_t floor)
{
	const struct clock *clock = &order->clock;
	uint64_t window = order->options->window;
	uint64_t exact = clock->timed ? floor : subtract_saturating(floor, merge_lead(clock));

	if (!clock_uses_timestamps(clock))
		return settled;
	if (window == ORDER_NO_WINDOW)
		return exact;
	return MAX(exact, subtract_saturating(settled, clock->timed ? window : 0));
}

/* How long trace that could be written may wait for more to fill a frame, in record time. */
static uint64_t flush_interval(const struct order *order)
{
	if (order->options->window != ORDER_NO_WINDOW)
		return 0;
	return order->clock.timed ? NS_PER_SECOND / 20 : 4 * TICKS_PER_ROUND;
}

/* Everything up to `time` has arrived. */
static struct error *end_round(struct order *order, uint64_t time)
{
	choose_clock(order);
	if (time <= merge_lead(&order->clock))
		return NULL;

	/* A round visits every source, so one that brought trace for few of them is passed over. */
	if (order->new_runs < order->catalog.sources.count / 2 &&
	    time - order->round < flush_interval(order))
		return NULL;
	order->round = time;
	order->new_runs = 0;

	uint64_t settled = time - merge_lead(&order->clock);

	TRY(settle(order, settled));

	uint64_t floor = find_floor(order, settled);
	uint64_t frontier = find_frontier(order, settled, floor);

	TRY(merge_release(&order->merge, frontier, floor));
	if (frontier - order->flushed >= flush_interval(order)) {
		merge_flush(&order->merge);
		order->flushed = frontier;
	}
	return NULL;
}

static struct error *release_all(struct order *order)
{
	choose_clock(order);
	TRY(settle(order, UINT64_MAX));
	return merge_release(&order->merge, UINT64_MAX, UINT64_MAX);
}

static struct error *begin(void *self, uint32_t stages)
{
	struct order_stage *stage = self;
	const struct order_options *options = &stage->options;

	if (stages & STAGE_ORDER)
		return NULL;

	struct order *order = stage->order = xcalloc(1, sizeof(*order));

	order->options = options;
	order->spill = (struct spill){ .memory_limit = options->memory,
				       .directory = options->spill_directory,
				       .compress = true };
	order->inputs = TABLE(struct input_entry, key);
	order->arrivals.spill = &order->spill;
	merge_init(&order->merge, stage->out, &order->spill, &order->clock);
	catalog_init(&order->catalog, stages);
	chunk_bounds_init(&order->bounds);
	return NULL;
}

static struct error *take_frame(void *self, const struct frame *frame, const struct record *record)
{
	struct order_stage *stage = self;
	struct order *order = stage->order;

	if (!order) {
		frame_copy(stage->out, frame);
		return NULL;
	}
	if (frame_is_sideband(frame->type))
		return merge_add_record(&order->merge, frame, record->time);
	if (frame->type == FRAME_TRACE)
		return hold_runs(order, frame);
	if (frame->type == FRAME_ROUND)
		return end_round(order, record->round.time);
	if (frame->type == FRAME_CLOCK && !order->clock_chosen) {
		order->clock.conversion = record->clock;
		order->clock.has_conversion = true;
	}
	frame_copy(stage->out, frame);
	return catalog_add(&order->catalog, frame, record);
}

static void report_late(const struct order *order)
{
	/* Without a window they are only timestamps that stepped back. */
	if (!order->merge.late || order->options->window == ORDER_NO_WINDOW)
		return;
	RECORD_WRITE(order->merge.out, FRAME_LOSS, loss, { LOSS_LATE, order->merge.late });
	warn_user("%" PRIu64
		  " pieces of trace came late, and are dated when they came; try a longer --window",
		  order->merge.late);
}

static struct error *end(void *self, enum status status)
{
	struct order_stage *stage = self;
	struct order *order = stage->order;

	if (!order)
		return NULL;

	struct error *error = status == STATUS_INTERRUPTED ? NULL : release_all(order);

	merge_flush(&order->merge);
	report_late(order);
	merge_free(&order->merge);
	spill_sorter_free(&order->arrivals);
	table_each(struct input_entry, entry, &order->inputs)
		merge_input_free(entry->input);
	table_free(&order->inputs);
	vec_free(&order->resumed);
	chunk_bounds_free(&order->bounds);
	spill_free(&order->spill);
	catalog_free(&order->catalog);
	free(order);
	stage->order = NULL;
	return error;
}

const struct stream_handler order_handler = {
	.needs = STAGE_DEMUX,
	.adds = STAGE_ORDER,
	.rearranges = true,
	.begin = begin,
	.frame = take_frame,
	.end = end,
};
