#include "diff/diff.h"

void diff_init(struct diff *diff)
{
	comparison_init(&diff->comparison);
	for (enum weight weight = 0; weight < WEIGHT_COUNT; weight++)
		diff->known[weight] = true;
}

void diff_free(struct diff *diff)
{
	functions_free(&diff->functions);
	vec_free(&diff->rows);
	comparison_free(&diff->comparison);
}

void diff_begin_run(struct diff *diff, unsigned run)
{
	diff->run = run;
	comparison_begin_run(&diff->comparison, run);
}

/* A row is for a name, since a binary's path may differ from run to run. */
static struct function_difference *row_of(struct diff *diff, const struct stack_frame *frame)
{
	struct function_difference *row =
		vec_at(&diff->rows, function_at(&diff->functions, frame->function)->name_id);

	row->function = frame->function;
	return row;
}

/* What a call took goes to its function, and is taken from its caller, who gets it all later. */
static void leave(void *self, struct stack *stack)
{
	struct diff *diff = self;
	const struct stack_frame *frame = vec_last(&stack->frames);
	const uint64_t took[] = { stack->clock.instructions - frame->start.instructions,
				  stack->clock.cycles - frame->start.cycles,
				  stack->clock.running - frame->start.running };
	struct function_difference *row = row_of(diff, frame);

	row->has_gap |= frame_has_gap(stack, frame);
	row->costs[diff->run].calls += frame->number != 0;
	for (enum weight weight = 0; weight < WEIGHT_COUNT; weight++)
		row->costs[diff->run].spent[weight] += took[weight];
	if (stack->frames.count == 1)
		return;
	row = row_of(diff, frame - 1);
	for (enum weight weight = 0; weight < WEIGHT_COUNT; weight++)
		row->costs[diff->run].spent[weight] -= took[weight];
}

/* Runs steps that hold the instructions from `from` to `until` of those that the sharer gave. */
static void run_part(struct diff *diff, const struct track *track, const uint32_t *steps,
		     size_t count, uint64_t from, uint64_t until)
{
	const struct share all = diff->sharer.now;
	uint64_t passed = share_of(all.duration, from, all.instructions);

	diff->sharer.now = (struct share){
		.instructions = until - from,
		.cycles = share_of(all.cycles, until, all.instructions) -
			  share_of(all.cycles, from, all.instructions),
		.time = all.time + passed,
		.duration = share_of(all.duration, until, all.instructions) - passed,
	};
	if (count)
		stacks_steps(&diff->stacks, track, steps, count);
	diff->sharer.now = all;
}

static void take_steps(void *self, const struct track *track, const uint32_t *steps, size_t count)
{
	struct diff *diff = self;
	const struct catalog *catalog = &diff->sharer.reader.catalog;
	size_t at = 0;
	struct divergence *divergence =
		comparison_steps(&diff->comparison, catalog, track, steps, count, &at);
	uint64_t done = 0;

	if (likely(!divergence)) {
		stacks_steps(&diff->stacks, track, steps, count);
		return;
	}

	/* Stop where the runs last agree, to see the stack that they share. */
	at += divergence->turns[0] / 2 == divergence->turns[1] / 2;
	for (size_t i = 0; i < at; i++)
		done += catalog->blocks.items[step_block(steps[i])].count;
	run_part(diff, track, steps, at, 0, done);

	const struct stack *stack = stacks_on(&diff->stacks, track->source);

	for (size_t i = 0; stack && i < stack->frames.count; i++)
		vec_push(&divergence->stack, stack->frames.items[i].function);
	run_part(diff, track, steps + at, count - at, done, diff->sharer.now.instructions);
}

static void take_mark(void *self, const struct track *track, const struct mark *mark)
{
	struct diff *diff = self;

	if (mark->kind == MARK_NO_PATH || (mark->kind == MARK_GAP && mark->detail != GAP_FILTERED))
		comparison_gap(&diff->comparison, track);
	stacks_mark(&diff->stacks, track, mark);
}

static void take_reset(void *self)
{
	struct diff *diff = self;

	comparison_reset(&diff->comparison);
	stacks_reset(&diff->stacks);
}

static struct error *begin(void *self, uint32_t stages)
{
	static const struct flow_visitor flow = { false, take_steps, take_mark, take_reset };
	static const struct stack_visitor frames = { .leave = leave };
	struct diff *diff = self;

	diff->sharer = (struct sharer){ 0 };
	if (diff->all_weights)
		sharer_init(&diff->sharer, stages, &flow, diff);
	else
		flow_reader_init(&diff->sharer.reader, stages, &flow, diff);
	stacks_init(&diff->stacks, &diff->sharer.reader, &frames, diff);
	diff->stacks.tail_calls = true;
	diff->stacks.functions = &diff->functions;
	diff->stacks.share = diff->all_weights ? &diff->sharer.now : NULL;
	diff->has_flow = false;
	return NULL;
}

static struct error *take_frame(void *self, const struct frame *frame, const struct record *record)
{
	struct diff *diff = self;
	const struct catalog *catalog = &diff->sharer.reader.catalog;

	if (frame_is_flow(frame->type) && !diff->has_flow) {
		diff->has_flow = true;
		for (enum weight weight = 0; weight < WEIGHT_COUNT; weight++)
			diff->known[weight] &= weight_is_known(catalog, weight);
		TRY(weight_check(catalog, diff->weight));
	}
	return diff->all_weights ? sharer_add(&diff->sharer, frame, record)
				 : flow_read(&diff->sharer.reader, frame, record);
}

static struct error *end(void *self, UNUSED enum status status)
{
	struct diff *diff = self;

	sharer_finish(&diff->sharer);
	stacks_free(&diff->stacks);
	sharer_free(&diff->sharer);
	return comparison_end_stream(&diff->comparison);
}

const struct stream_handler diff_handler = {
	.needs = STAGE_SYMBOLIZE,
	.begin = begin,
	.frame = take_frame,
	.end = end,
};

static uint64_t distance(const struct function_difference *row, enum weight weight)
{
	uint64_t a = row->costs[0].spent[weight], b = row->costs[1].spent[weight];

	return MAX(a, b) - MIN(a, b);
}

static int compare_rows(const void *left, const void *right, void *self)
{
	const struct diff *diff = self;
	const struct function_difference *a = left, *b = right;

	return COMPARE(distance(b, diff->weight), distance(a, diff->weight))
		       ?: strcmp(function_name(&diff->functions, a->function),
				 function_name(&diff->functions, b->function));
}

struct error *diff_finish(struct diff *diff)
{
	size_t kept = 0;

	vec_each(row, &diff->rows) {
		for (unsigned run = 0; run < 2; run++) {
			diff->totals[run].calls += row->costs[run].calls;
			for (enum weight weight = 0; weight < WEIGHT_COUNT; weight++)
				diff->totals[run].spent[weight] += row->costs[run].spent[weight];
		}
		if (row->costs[0].calls != row->costs[1].calls ||
		    distance(row, WEIGHT_INSTRUCTIONS) || distance(row, diff->weight))
			diff->rows.items[kept++] = *row;
	}
	diff->rows.count = kept;
	if (kept)
		qsort_r(diff->rows.items, kept, sizeof(*diff->rows.items), compare_rows, diff);
	return comparison_finish(&diff->comparison);
}

bool diff_found_any(const struct diff *diff)
{
	vec_each(path, &diff->comparison.paths)
		if ((*path)->has_diverged)
			return true;
	return diff->rows.count;
}
