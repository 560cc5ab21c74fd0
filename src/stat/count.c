#include "stat/count.h"

#include "stream/flow_reader.h"

/* A step's weight is its instructions, and this if it branched. One mark's steps cannot carry. */
#define BRANCH_WEIGHT (UINT64_C(1) << 47)

/*
 * A path's weight is one word: its instructions, branches and ranges, from the low bits up. This
 * many add up with no carry, unless one of them has HEAVY_PATH instructions or more.
 */
#define PATHS_AT_ONCE 64
#define HEAVY_PATH (UINT64_C(1) << 32)
#define INSTRUCTION_BITS 38
#define STEP_BITS 13

struct path_weights {
	bool any_heavy;
	uint64_t by_code[CODE_MARK]; /* 0 for ends and cycle counts */
};

static void forget_blocks(struct stream_count *count)
{
	count->weights.count = 0;
	for (size_t i = 0; i < PATH_TABLES; i++) {
		free(count->paths[i]);
		count->paths[i] = NULL;
	}
}

void stream_count_init(struct stream_count *count, uint32_t stages)
{
	*count = (struct stream_count){ 0 };
	catalog_init(&count->catalog, stages);
}

void stream_count_free(struct stream_count *count)
{
	forget_blocks(count);
	catalog_free(&count->catalog);
	vec_free(&count->sources);
	loss_count_free(&count->losses);
	vec_free(&count->weights);
	vec_free(&count->sums);
}

static struct error *count_trace(struct stream_count *count, const struct frame *frame)
{
	CLEANUP(trace_free) struct trace trace = { 0 };

	TRY(trace_parse(frame, count->catalog.stages & STAGE_ORDER, &trace));
	for (const struct run *run = trace.runs; run < trace.runs + trace.header.run_count; run++) {
		struct tally *tally = &vec_at(&count->sources, run->source)->tally;

		if (run->flags & RUN_LEAD_IN)
			continue;
		tally->bytes += run->size;
		if (run->flags & RUN_FIRST && run->gap) {
			tally->gaps[run->gap]++;
			tally->lost[run->gap] += run->lost;
		}
	}
	return NULL;
}

static void count_event(struct stream_count *count, struct source_count *source,
			const struct mark *mark)
{
	struct tally *tally = &source->tally;
	const struct block *at =
		&count->catalog.blocks.items[mark->kind == MARK_GAP ? mark->value : 0];

	loss_count_add(&count->losses, mark, at->address, at->image);
	if (mark->kind == MARK_LEAD_IN)
		source->lead_in = mark->detail;
	if (source->lead_in)
		return;
	switch (mark->kind) {
	case MARK_GAP:
		source->last_gap = mark->detail;
		tally->gaps[mark->detail]++;
		break;
	case MARK_SKIPPED:
		tally->lost[source->last_gap] += mark->value;
		break;
	case MARK_NO_PATH:
		tally->instructions += mark->value;
		tally->pathless += mark->value;
		break;
	case MARK_CYCLES:
		tally->cycles += mark->value;
		break;
	default:
		tally->exceptions += mark->kind == MARK_EXCEPTION;
		tally->pauses += mark->kind == MARK_PAUSE;
	}
}

static void weigh_new_blocks(struct stream_count *count)
{
	const struct catalog *catalog = &count->catalog;

	for (size_t id = count->weights.count / 2; id < catalog->blocks.count; id++) {
		vec_push(&count->weights, catalog->blocks.items[id].count);
		vec_push(&count->weights, catalog->blocks.items[id].count + BRANCH_WEIGHT);
	}
}

static inline void add_up(uint64_t *restrict sums, const uint64_t *restrict weights,
			  const struct flow_frame *flow, size_t step_size)
{
	uint64_t sum = sums[0] = 0;

#pragma GCC unroll 8
	for (size_t i = 0; i < flow->header.step_count; i++)
		sums[i + 1] = sum +=
			weights[step_size == sizeof(uint16_t) ? ((const uint16_t *)flow->steps)[i]
							      : ((const uint32_t *)flow->steps)[i]];
}

/*
 * Marks can be a few steps apart. With running sums, none needs a loop whose end is mispredicted.
 */
static const uint64_t *running_sums(struct stream_count *count, const struct flow_frame *flow)
{
	uint64_t *sums = vec_reserve(&count->sums, (size_t)flow->header.step_count + 1);

	weigh_new_blocks(count);
	if (flow->header.step_size == sizeof(uint16_t))
		add_up(sums, count->weights.items, flow, sizeof(uint16_t));
	else
		add_up(sums, count->weights.items, flow, sizeof(uint32_t));
	return sums;
}

static struct error *count_flow(struct stream_count *count, const struct frame *frame)
{
	struct flow_frame flow;

	TRY(flow_frame_parse(frame, &count->catalog, &flow));

	const uint64_t *sum = running_sums(count, &flow);
	const struct mark *end = flow.marks + flow.header.mark_count;

	for (const struct mark *mark = flow.marks; mark < end; sum += mark++->steps) {
		struct source_count *source = vec_at(&count->sources, mark->source);
		uint64_t weight = sum[mark->steps] - sum[0];

		if (unlikely(mark_is_event(mark)))
			count_event(count, source, mark);
		if (unlikely(source->lead_in))
			continue;
		source->tally.instructions += weight % BRANCH_WEIGHT;
		source->tally.branches += weight / BRANCH_WEIGHT;
		source->tally.ranges += mark->steps;
	}
	return NULL;
}

static uint64_t weigh_path(const struct stream_count *count, struct path_weights *table,
			   const uint32_t *steps, size_t size)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < size; i++)
		sum += count->weights.items[steps[i]];
	table->any_heavy |= sum % BRANCH_WEIGHT >= HEAVY_PATH;
	return (size << STEP_BITS | sum / BRANCH_WEIGHT) << INSTRUCTION_BITS | sum % BRANCH_WEIGHT;
}

static void add_weight(struct source_count *source, uint64_t weight)
{
	if (source->lead_in)
		return;
	source->tally.instructions += weight % (UINT64_C(1) << INSTRUCTION_BITS);
	source->tally.branches += (weight >> INSTRUCTION_BITS) % (1 << STEP_BITS);
	source->tally.ranges += weight >> (INSTRUCTION_BITS + STEP_BITS);
}

/* Adds up the codes before the next that takes a mark or steps, and returns that. */
static const uint16_t *add_replays(struct source_count *source, const struct path_weights *table,
				   const uint16_t *at, const uint16_t *end)
{
	while (at < end && *at < CODE_MARK) {
		const uint16_t *stop = at + MIN(end - at, table->any_heavy ? 1 : PATHS_AT_ONCE);
		uint64_t sum = 0;

		for (; at < stop && *at < CODE_MARK; at++)
			sum += table->by_code[*at];
		add_weight(source, sum);
	}
	return at;
}

/* It has no branch, so that the compiler uses vectors. */
static void add_cycles(struct source_count *source, const uint16_t *codes, const uint16_t *end)
{
	for (size_t count; !source->lead_in && (count = MIN((size_t)(end - codes), UINT16_MAX));) {
		uint32_t sum = 0;

		for (size_t i = 0; i < count; i++) {
			uint16_t cycles = (uint16_t)(codes[i] - CODE_CYCLES);

			sum += (uint16_t)(cycles <= CODE_MAX_CYCLES ? cycles : 0);
		}
		source->tally.cycles += sum;
		codes += count;
	}
}

/* Totals need no order, so this does not wait for the schedule. */
static struct error *count_paths(struct stream_count *count, const struct frame *frame)
{
	struct paths paths;

	TRY(paths_parse(frame, &count->catalog, &paths));
	weigh_new_blocks(count);

	struct path_weights *table = count->paths[paths.header.table];
	struct source_count *source = paths.header.source == NO_SOURCE
					      ? &(struct source_count){ 0 }
					      : vec_at(&count->sources, paths.header.source);
	const uint16_t *at = paths.codes, *end = at + paths.header.code_count, *cycles = at;

	if (!table)
		table = count->paths[paths.header.table] = xcalloc(1, sizeof(*table));
	while ((at = add_replays(source, table, at, end)) < end) {
		uint16_t code = *at++;
		const void *taken = paths_take(&paths, code);

		if (!taken || (code >= CODE_DEFINE && (at == end || *at >= CODE_END)))
			return error_new("bad code in a paths frame");
		if (code >= CODE_DEFINE) {
			table->by_code[*at] =
				weigh_path(count, table, taken, code_step_count(code));
		} else if (code != CODE_MARK) {
			add_weight(source, weigh_path(count, table, taken, code_step_count(code)));
		} else if (paths.header.source != NO_SOURCE && mark_is_event(taken)) {
			/* The mark may begin or end a lead-in. */
			add_cycles(source, cycles, at);
			cycles = at;
			count_event(count, source, taken);
		}
	}
	add_cycles(source, cycles, end);
	return NULL;
}

struct error *stream_count_add(struct stream_count *count, const struct frame *frame,
			       const struct record *record)
{
	if (frame->type == FRAME_TRACE)
		return count_trace(count, frame);
	if (frame->type == FRAME_FLOW)
		return count_flow(count, frame);
	if (frame->type == FRAME_PATHS)
		return count_paths(count, frame);
	if (frame->type == FRAME_SCHEDULE)
		return schedule_parse(frame, &(struct turns){ 0 });
	if (frame->type == FRAME_RESET)
		forget_blocks(count);
	if (frame->type == FRAME_TOTALS)
		vec_at(&count->sources, record->totals.source)->tally.bytes += record->totals.bytes;
	return catalog_add(&count->catalog, frame, record);
}
