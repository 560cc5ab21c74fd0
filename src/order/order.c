#include "order/order.h"

#include "order/chunk_survey.h"
#include "order/merge.h"
#include "stream/catalog.h"

/* Past this many, each source's further queues share one. */
#define MAX_INPUTS (MERGE_MAX_INPUTS - MAX_SOURCES)

/*
 * The trace in a batch, and about what an input then takes if that is dense, which counts against
 * the memory that may be held. Large batches wake threads less often, but only a few can have them.
 */
#define LARGE_BATCH (64 * KIB)
#define LARGE_INPUT_MEMORY (768 * KIB)
#define MOST_LARGE_INPUTS 64
#define SMALL_BATCH PART_SIZE
#define SMALL_INPUT_MEMORY (320 * KIB)

/* Rounds are passed over until they have brought this much trace, or it is time for a flush. */
#define LEAST_ROUND (512 * KIB)

/* The fit is updated after this much record time, or this many bounds. */
#define FIT_INTERVAL NS_PER_SECOND
#define FIT_BOUNDS 1024

/* Longer runs are held in parts, so that no input needs much memory. */
#define PART_SIZE (16 * KIB)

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
	struct pool pool;
	struct clock clock;
	bool clock_chosen;
	struct spill_sorter arrivals; /* runs whose place among their source's is not yet certain */
	uint64_t last_aux_time, aux_count, run_count;
	uint64_t round;		    /* the time of the last round that was not passed over */
	size_t new_runs, new_bytes; /* since then */
	uint64_t frontier;	    /* of that round */
	uint64_t flushed;	    /* the frontier when the merge was last flushed */
	struct chunk_survey survey;
	uint64_t fitted_time; /* of the first chunk that the fit has not been updated for */
	size_t fit_lines;     /* that have gone to the merge */
	uint64_t repeated;    /* bytes that were dropped */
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

	if (run->flags & RUN_FIRST && run->size)
		survey_arrival(&order->survey, &held, (struct bytes){ bytes, run->size });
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
	CLEANUP(trace_free) struct trace trace = { 0 };

	TRY(trace_parse(frame, false, &trace));
	for (const struct run *run = trace.runs; run < trace.runs + trace.header.run_count; run++) {
		TRY(hold_run(order, run, trace.bytes));
		trace.bytes += run->size;
		order->new_runs++;
		order->new_bytes += run->size;
	}
	return NULL;
}

/* The fit needs switches in their place among the chunks. */
static struct error *hold_switch(struct order *order, const struct switch_record *record)
{
	if (order->clock_chosen && !order->clock.fitting)
		return NULL;
	return spill_sorter_add(
		&order->arrivals, (struct queued){ .time = record->time, .is_switch = true },
		(struct bytes){ 0 }, (struct bytes){ (const void *)record, sizeof(*record) });
}

static struct merge_input *input_of(struct order *order, const struct source_record *source,
				    int32_t queue)
{
	struct input_key key = { source->id, order->merge.inputs_share_sources ? queue : NONE };

	if (order->inputs.count >= MAX_INPUTS && !table_find(&order->inputs, &key))
		key.queue = NONE;

	struct input_entry *entry = table_get(&order->inputs, &key);

	if (!entry->input) {
		bool is_large = order->inputs.count <= MOST_LARGE_INPUTS;

		entry->input = merge_input_new(source, &order->spill, &order->clock, &order->pool,
					       is_large ? LARGE_BATCH : SMALL_BATCH);
		order->spill.memory_limit =
			subtract_saturating(order->spill.memory_limit,
					    is_large ? LARGE_INPUT_MEMORY : SMALL_INPUT_MEMORY);
	}
	return entry->input;
}

static bool fit_is_due(const struct order *order, uint64_t time)
{
	return order->clock.fit.new_bounds >= FIT_BOUNDS ||
	       time - order->fitted_time >= MIN(FIT_INTERVAL, order->options->window);
}

static struct error *update_fit(struct order *order)
{
	const struct clock_fit *fit = &order->clock.fit;

	if (order->clock.fitting) {
		table_each(struct input_entry, entry, &order->inputs)
			merge_input_wait(entry->input);
		clock_update(&order->clock);
	}
	for (; order->fit_lines < fit->lines.count; order->fit_lines++) {
		const struct fit_record *line = &fit->lines.items[order->fit_lines];
		struct frame frame = { .type = FRAME_FIT,
				       .payload = { (const void *)line, sizeof(*line) } };

		/* The first line also dates what came before its time. */
		TRY(merge_add_record(&order->merge, &frame, order->fit_lines ? line->time : 0));
	}
	return NULL;
}

/* What ran while the sink gave its old bytes again is lost, so the chunk becomes a gap. */
static struct error *drop_repeat(struct order *order, struct queued *run)
{
	size_t size = run->bytes.size - sizeof(struct run);
	autofree uint8_t *bytes = xrealloc(NULL, run->bytes.size, 1);
	struct run header;

	TRY(spill_take(&order->spill, run->bytes, bytes));
	memcpy(&header, bytes + size, sizeof(header));
	header.gap = GAP_TRUNCATED;
	run->first_count = 0;
	order->repeated += size;
	return spill_put(&order->spill, (struct bytes){ 0 },
			 (struct bytes){ (const void *)&header, sizeof(header) }, &run->bytes);
}

static struct error *settle_run(struct order *order, struct queued run)
{
	struct merge_input *input =
		input_of(order, catalog_source(&order->catalog, run.source), run.queue);
	bool repeated;

	if (!order->clock.fit.new_bounds)
		order->fitted_time = run.time;

	struct error *error = survey_add_run(&order->survey, &run, &repeated);

	if (error) {
		spill_drop(&order->spill, run.bytes);
		return error;
	}
	if (repeated)
		TRY(drop_repeat(order, &run));

	/*
	 * Among equal timestamps, as when they are stuck, the order of the AUX records decides.
	 * With none at all, the order of the runs in a shared sink is the only one there is.
	 */
	order->aux_count += run.time != order->last_aux_time;
	order->last_aux_time = run.time;
	run.serial = clock_uses_timestamps(&order->clock)
			     ? order->aux_count * MAX_SOURCES + run.source
			     : order->run_count++;
	if (!merge_input_has_piece(input) && !spill_fifo_first(&input->runs))
		vec_push(&order->resumed, input);
	return merge_input_add(input, run);
}

static struct error *settle_switch(struct order *order, struct spilled bytes)
{
	struct switch_record record;

	TRY(spill_take(&order->spill, bytes, &record));
	if (order->clock.fitting)
		survey_add_switch(&order->survey, &record);
	return NULL;
}

/* Moves the runs of chunks that ended by `time` to their inputs. */
static struct error *settle(struct order *order, uint64_t time)
{
	const struct queued *next = spill_sorter_first(&order->arrivals, time);

	while (next) {
		struct queued item = *next;

		TRY(spill_sorter_pop(&order->arrivals));
		TRY(item.is_switch ? settle_switch(order, item.bytes) : settle_run(order, item));
		next = spill_sorter_first(&order->arrivals, time);
		if (item.is_switch ||
		    (next && next->time == item.time && next->chunk == item.chunk))
			continue;
		survey_end_chunk(&order->survey);
		if (order->clock.fit.new_bounds && fit_is_due(order, item.time))
			TRY(update_fit(order));
	}
	return NULL;
}

static struct error *release(struct order *order, uint64_t frontier, uint64_t floor)
{
	vec_each(input, &order->resumed)
		TRY(merge_input_cut_ahead(*input));
	vec_each(input, &order->resumed)
		TRY(merge_resume(&order->merge, *input));
	order->resumed.count = 0;
	return merge_release(&order->merge, frontier, floor);
}

/* No trace still to come began before this. A source that has not been heard from keeps it at 0. */
static uint64_t find_floor(const struct order *order, uint64_t limit)
{
	vec_each(source, &order->catalog.sources) {
		if (limit && source_traces_instructions(source)) {
			uint64_t next = survey_next_after(&order->survey, source);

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

/*
 * The time by which a chunk must have ended to be released. Those that ended by `settled` are in
 * their inputs, and none still to come began before `floor`.
 */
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
	return order->clock.timed ? NS_PER_SECOND / 20 : 16 * TICKS_PER_ROUND;
}

/* A round visits every source, and should bring each a batch that is worth a job. */
static bool round_is_small(const struct order *order)
{
	size_t sources = order->catalog.sources.count;

	return order->new_runs < sources / 2 ||
	       order->new_bytes < MAX(sources * SMALL_BATCH, LEAST_ROUND);
}

/* Everything up to `time` has arrived. */
static struct error *end_round(struct order *order, uint64_t time)
{
	choose_clock(order);
	if (time <= merge_lead(&order->clock))
		return NULL;

	if (round_is_small(order) && time - order->round < flush_interval(order))
		return NULL;
	order->round = time;
	order->new_runs = order->new_bytes = 0;

	uint64_t settled = time - merge_lead(&order->clock);

	TRY(settle(order, settled));

	/* Trace has no time until the fit has seen its bounds. */
	if (order->clock.fitting && order->clock.fit.new_bounds) {
		if (!fit_is_due(order, settled))
			return NULL;
		TRY(update_fit(order));
	}

	uint64_t floor = find_floor(order, settled);
	uint64_t frontier = find_frontier(order, settled, floor);
	bool flushes = frontier - order->flushed >= flush_interval(order);

	/* The merge stays a round behind, so that there is trace to cut while it works. */
	TRY(release(order, flushes ? frontier : order->frontier, floor));
	order->frontier = frontier;
	if (flushes) {
		merge_flush(&order->merge);
		order->flushed = frontier;
	}
	return NULL;
}

static struct error *release_all(struct order *order)
{
	choose_clock(order);
	TRY(settle(order, UINT64_MAX));
	TRY(update_fit(order));
	return release(order, UINT64_MAX, UINT64_MAX);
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
	pool_init(&order->pool, options->threads);
	order->inputs = TABLE(struct input_entry, key);
	order->arrivals.spill = &order->spill;
	merge_init(&order->merge, stage->out, &order->spill, &order->clock);
	catalog_init(&order->catalog, stages);
	order->survey = (struct chunk_survey){ .catalog = &order->catalog,
					       .clock = &order->clock,
					       .spill = &order->spill };
	survey_init(&order->survey);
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
	if (frame->type == FRAME_SWITCH)
		TRY(hold_switch(order, &record->switch_in));
	if (frame_is_sideband(frame->type))
		return merge_add_record(&order->merge, frame, record->time);
	if (frame->type == FRAME_TRACE)
		return hold_runs(order, frame);
	if (frame->type == FRAME_ROUND)
		return end_round(order, record->round.time);
	if (frame->type == FRAME_CLOCK && !order->clock_chosen)
		order->clock.conversion = record->clock;
	frame_copy(stage->out, frame);
	return catalog_add(&order->catalog, frame, record);
}

static void report_losses(const struct order *order)
{
	if (order->repeated)
		RECORD_WRITE(order->merge.out, FRAME_LOSS, loss,
			     { LOSS_REPEATED, order->repeated });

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
	report_losses(order);
	merge_free(&order->merge);
	spill_sorter_free(&order->arrivals);
	table_each(struct input_entry, entry, &order->inputs)
		merge_input_free(entry->input);
	table_free(&order->inputs);
	pool_free(&order->pool);
	vec_free(&order->resumed);
	survey_free(&order->survey);
	clock_fit_free(&order->clock.fit);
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
