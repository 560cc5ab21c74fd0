#include "order/order.h"

#include "order/drains.h"
#include "order/merge.h"
#include "stream/catalog.h"

#define MAX_LANES 16384

/* Longer runs are held in parts, so that no lane needs much memory. */
#define PART_SIZE (64 * KIB)

struct lane_entry {
	struct lane_key {
		int32_t source, queue;
	} key;
	struct lane *lane;
};

struct order {
	const struct order_options *options;
	struct catalog catalog;
	struct store store;
	struct clock clock;
	bool clock_chosen;
	struct sorter arrivals; /* runs whose place among their source's is not yet certain */
	uint64_t last_drain, drain_count;
	uint64_t round;	  /* the time of the last one that was not passed over */
	size_t new_runs;  /* since then */
	uint64_t flushed; /* the frontier when the merge was last flushed */
	struct drains drains;
	struct table lanes;
	VEC(struct lane *) woken;
	struct merge merge;
};

static struct error *hold_run(struct order *order, const struct run *run, const uint8_t *bytes)
{
	struct held held = {
		.time = run->before, .chunk = run->chunk, .queue = run->queue, .source = run->source
	};
	size_t at = 0;

	do {
		struct bytes part = { bytes + at, MIN(run->size - at, PART_SIZE) };

		TRY(sorter_add(&order->arrivals, held, part,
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

static struct lane *lane_of(struct order *order, const struct source_record *source, int32_t queue)
{
	struct lane_key key = { source->id, order->merge.lanes_share_sources ? queue : NONE };

	if (order->lanes.count >= MAX_LANES && !table_find(&order->lanes, &key))
		key.queue = NONE;

	struct lane_entry *entry = table_get(&order->lanes, &key);

	if (!entry->lane)
		entry->lane = lane_new(source, &order->store, &order->clock);
	return entry->lane;
}

static struct error *settle_run(struct order *order, struct held run)
{
	const struct source_record *source = catalog_source(&order->catalog, run.source);
	struct lane *lane = lane_of(order, source, run.queue);

	run.after = drains_add(&order->drains, source, run.queue, run.time,
			       run.stored.size > sizeof(struct run));

	/* Among equal times, as when timestamps are stuck, the order of the AUX records decides. */
	order->drain_count += run.time != order->last_drain;
	order->last_drain = run.time;
	run.serial = order->drain_count * MAX_SOURCES + run.source;
	if (!lane_has_piece(lane) && !backlog_first(&lane->runs))
		vec_push(&order->woken, lane);
	return lane_add(lane, run);
}

/* Moves the runs of chunks that ended by `time` to their lanes. */
static struct error *settle(struct order *order, uint64_t time)
{
	for (const struct held *first; (first = sorter_first(&order->arrivals, time));) {
		struct held run = *first;

		TRY(sorter_pop(&order->arrivals));
		TRY(settle_run(order, run));
	}
	vec_each(lane, &order->woken)
		TRY(merge_wake(&order->merge, *lane));
	order->woken.count = 0;
	return NULL;
}

/* No trace still to come began before this. A source that has not been heard from keeps it at 0. */
static uint64_t drained_time(const struct order *order, uint64_t limit)
{
	vec_each(source, &order->catalog.sources) {
		if (limit && source_traces_instructions(source)) {
			uint64_t drained = drains_of_source(&order->drains, source);

			limit = MIN(limit, drained);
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

	/* Only timestamps say in which order two threads' queues used a CPU: each gets a lane. */
	order->merge.lanes_share_sources = catalog->recording.per_thread && !order->clock.timed &&
					   clock_uses_timestamps(&order->clock);
}

/* The chunks that ended by the result can go. All that ended by `settled` are in their lanes. */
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

/* How long trace that could go may wait for more, in record time. */
static uint64_t patience(const struct order *order)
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
	    time - order->round < patience(order))
		return NULL;
	order->round = time;
	order->new_runs = 0;

	uint64_t settled = time - merge_lead(&order->clock);

	TRY(settle(order, settled));

	uint64_t floor = drained_time(order, settled);
	uint64_t frontier = find_frontier(order, settled, floor);

	TRY(merge_release(&order->merge, frontier, floor));
	if (frontier - order->flushed >= patience(order)) {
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
	order->store = (struct store){ .memory_limit = options->memory,
				       .directory = options->spill_directory };
	order->lanes = TABLE(struct lane_entry, key);
	order->arrivals.store = &order->store;
	merge_init(&order->merge, stage->out, &order->store, &order->clock);
	catalog_init(&order->catalog, stages);
	drains_init(&order->drains);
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
	sorter_free(&order->arrivals);
	table_each(struct lane_entry, entry, &order->lanes)
		lane_free(entry->lane);
	table_free(&order->lanes);
	vec_free(&order->woken);
	drains_free(&order->drains);
	store_free(&order->store);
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
