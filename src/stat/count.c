#include "stat/count.h"

#include "stream/flow_reader.h"

/* A step's weight is its instructions, and this if it branched. One mark's steps cannot carry. */
#define BRANCH_WEIGHT (UINT64_C(1) << 47)

/* Two words, which one vector instruction adds. Within a frame the halves cannot carry. */
struct path_weight {
	uint64_t instructions;
	uint64_t branches_and_ranges;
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

static struct path_weight weigh_path(const struct stream_count *count, const uint32_t *steps,
				     size_t size)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < size; i++)
		sum += count->weights.items[steps[i]];
	return (struct path_weight){ sum % BRANCH_WEIGHT, sum / BRANCH_WEIGHT << 32 | size };
}

static void add_weight(struct source_count *source, struct path_weight weight, uint64_t cycles)
{
	if (source->lead_in)
		return;
	source->tally.instructions += weight.instructions;
	source->tally.branches += weight.branches_and_ranges >> 32;
	source->tally.ranges += (uint32_t)weight.branches_and_ranges;
	source->tally.cycles += cycles;
}

/* Adds up the codes before the next that takes a mark or steps, and returns that. */
static const uint16_t *add_replays(struct source_count *source, const struct path_weight *table,
				   const uint16_t *at, const uint16_t *end)
{
	struct path_weight sum = { 0 };
	uint64_t cycles = 0;

	/*
	 * Ends and cycle counts come at random, so they take no branch, and weigh as an empty slot.
	 */
	for (; at < end && *at < CODE_MARK; at++) {
		size_t is_event = *at / CODE_END;
		const struct path_weight *path = &table[*at & ~((CODE_END - 1) & -is_event)];

		sum.instructions += path->instructions;
		sum.branches_and_ranges += path->branches_and_ranges;
		cycles += (uint64_t)(*at - CODE_CYCLES) & -(uint64_t)(*at > CODE_CYCLES);
	}
	add_weight(source, sum, cycles);
	return at;
}

/* Totals need no order, so this does not wait for the schedule. */
static struct error *count_paths(struct stream_count *count, const struct frame *frame)
{
	struct paths paths;

	TRY(paths_parse(frame, &count->catalog, &paths));
	weigh_new_blocks(count);

	struct path_weight **table = &count->paths[paths.header.table];
	struct source_count *source = paths.header.source == NO_SOURCE
					      ? &(struct source_count){ 0 }
					      : vec_at(&count->sources, paths.header.source);
	const uint16_t *at = paths.codes, *end = at + paths.header.code_count;

	if (!*table)
		*table = xcalloc(CODE_END + 1, sizeof(**table));
	while ((at = add_replays(source, *table, at, end)) < end) {
		uint16_t code = *at++;
		const void *taken = paths_take(&paths, code);

		if (!taken || (code >= CODE_DEFINE && (at == end || *at >= CODE_END)))
			return error_new("bad code in a paths frame");
		if (code >= CODE_DEFINE)
			(*table)[*at] = weigh_path(count, taken, code_step_count(code));
		else if (code != CODE_MARK)
			add_weight(source, weigh_path(count, taken, code_step_count(code)), 0);
		else if (paths.header.source != NO_SOURCE && mark_is_event(taken))
			count_event(count, source, taken);
	}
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
	if (frame->type == FRAME_RESET)
		forget_blocks(count);
	if (frame->type == FRAME_TOTALS)
		vec_at(&count->sources, record->totals.source)->tally.bytes += record->totals.bytes;
	return catalog_add(&count->catalog, frame, record);
}
