#include "order/order.h"

#include "order/drains.h"
#include "order/heap.h"
#include "order/merge.h"
#include "stream/catalog.h"

#define MAX_LANES 65536

/* A run whose place among its source's is not yet certain. */
struct arrival {
	uint64_t before, chunk, serial;
	struct stored stored;
	int32_t queue;
	uint16_t source;
};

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
	VEC(struct arrival) arrivals; /* a heap */
	uint64_t serial;
	struct drains drains;
	struct table lanes;
	VEC(struct lane *) woken;
	struct merge merge;
};

static bool arrives_before(const struct arrival *a, const struct arrival *b)
{
	if (a->before != b->before)
		return a->before < b->before;
	return a->chunk != b->chunk ? a->chunk < b->chunk : a->serial < b->serial;
}

static struct error *hold_runs(struct order *order, const struct frame *frame)
{
	struct trace trace;

	TRY(trace_parse(frame, false, &trace));
	for (const struct run *run = trace.runs; run < trace.runs + trace.header.run_count; run++) {
		struct arrival arrival = { .before = run->before,
					   .chunk = run->chunk,
					   .serial = order->serial++,
					   .queue = run->queue,
					   .source = run->source };

		TRY(store_put(&order->store, (struct bytes){ (const void *)run, sizeof(*run) },
			      (struct bytes){ trace.bytes, run->size }, &arrival.stored));
		heap_push(&order->arrivals, arrival, arrives_before);
		trace.bytes += run->size;
	}
	return NULL;
}

/* Without times, nothing says in which order two threads' queues used a CPU: each gets a lane. */
static struct lane *lane_of(struct order *order, const struct source_record *source, int32_t queue)
{
	bool by_queue = order->catalog.recording.per_thread && !order->clock.timed &&
			clock_uses_timestamps(&order->clock) && order->lanes.count < MAX_LANES;
	struct lane_entry *entry =
		table_get(&order->lanes, &(struct lane_key){ source->id, by_queue ? queue : NONE });

	if (!entry->lane)
		entry->lane = lane_new(source, &order->store, &order->clock);
	return entry->lane;
}

/* Moves the runs of chunks that ended by `time` to their lanes. */
static struct error *settle(struct order *order, uint64_t time)
{
	order->woken.count = 0;
	while (order->arrivals.count && order->arrivals.items[0].before <= time) {
		struct arrival run = order->arrivals.items[0];
		const struct source_record *source = catalog_source(&order->catalog, run.source);
		struct lane *lane = lane_of(order, source, run.queue);
		uint64_t after = drains_add(&order->drains, source, run.queue, run.before,
					    run.stored.size > sizeof(struct run));

		heap_pop(&order->arrivals, arrives_before);
		lane_add(lane, (struct waiting_run){ run.chunk, after, run.before, run.stored });
		if (!lane->has_piece)
			vec_push(&order->woken, lane);
	}
	vec_each(lane, &order->woken)
		TRY(merge_wake(&order->merge, *lane));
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

	order->clock.timed = catalog->recording.timed;
	clock_choose(&order->clock, order->options->clock, catalog->sources.items,
		     catalog->sources.count);
	RECORD_WRITE(order->merge.out, FRAME_TIMEBASE, timebase, order->clock.timebase);
	order->clock_chosen = true;
}

/* Everything up to `watermark` has arrived; UINT64_MAX is the end. */
static struct error *release(struct order *order, uint64_t watermark)
{
	if (!order->clock_chosen)
		choose_clock(order);
	if (watermark == UINT64_MAX)
		return settle(order, watermark)
			       ?: merge_release(&order->merge, watermark, watermark);

	uint64_t lead = merge_lead(&order->clock), window = order->options->window;

	if (watermark <= lead)
		return NULL;

	uint64_t settled = watermark - lead;

	TRY(settle(order, settled));

	uint64_t floor = drained_time(order, settled), frontier = settled;

	if (clock_uses_timestamps(&order->clock))
		frontier = order->clock.timed ? floor : subtract_saturating(floor, lead);
	if (window != ORDER_NO_WINDOW)
		frontier = MAX(frontier,
			       subtract_saturating(settled, order->clock.timed ? window : 0));
	return merge_release(&order->merge, frontier, floor);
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
	order->merge =
		(struct merge){ .out = stage->out, .store = &order->store, .clock = &order->clock };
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
		return release(order, MIN(record->round.time, UINT64_MAX - 1));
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

	struct error *error = status == STATUS_INTERRUPTED ? NULL : release(order, UINT64_MAX);

	report_late(order);
	merge_free(&order->merge);
	vec_each(arrival, &order->arrivals)
		store_drop(&order->store, arrival->stored);
	table_each(struct lane_entry, entry, &order->lanes)
		lane_free(entry->lane);
	table_free(&order->lanes);
	vec_free(&order->arrivals);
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
