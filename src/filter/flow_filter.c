#include "filter/flow_filter.h"

struct filtered_source {
	struct pending_branch pending; /* in the input; only its flags are used */
	bool cut;		       /* its latest flow was removed, and the gap is written */
	bool owes_stack;	       /* the input has given frames, which the output must too */
	uint32_t rtos_task;	       /* that it last kept flow of */
	bool shows_gap;		       /* its last gap was kept, so what that cost is too */
};

enum block_verdict {
	UNJUDGED,
	WANTED,
	UNWANTED
};

static struct filtered_source *source_of(struct flow_filter *filter, const struct track *track)
{
	while (unlikely(filter->sources.count <= track->source))
		vec_push(&filter->sources, (struct filtered_source){ .pending = PENDING_STOPPED });
	return &filter->sources.items[track->source];
}

static bool is_stopped(const struct filtered_source *source)
{
	return source->pending.flags == BRANCH_STARTS;
}

static uint64_t *branch_count(const struct flow_filter *filter, const struct track *track)
{
	return thread_table_get(filter->branch_counts, track->tid, track->source);
}

/* A frame's tag says that it is a call that --call names, or lies above one. */
static void enter_call(void *self, struct stack *stack)
{
	struct flow_filter *filter = self;
	struct stack_frame *frame = vec_last(&stack->frames);
	bool was_inside = stack->frames.count > 1 && frame[-1].tag;

	frame->tag = wants_call(filter->criteria, filter->stacks.functions, frame) || was_inside;
	filter->stacks.stop |= frame->tag != was_inside;
}

static void leave_call(void *self, struct stack *stack)
{
	const struct stack_frame *frame = vec_last(&stack->frames);

	if (frame->tag && (stack->frames.count == 1 || !frame[-1].tag))
		((struct flow_filter *)self)->stacks.stop = true;
}

static bool follows_stack(const struct flow_filter *filter, const struct track *track)
{
	return filter->follows_stacks && !track->lead_in;
}

static bool is_in_wanted_call(struct flow_filter *filter, const struct track *track)
{
	const struct stack *stack = stacks_on(&filter->stacks, track->source);

	return !filter->criteria->calls.count ||
	       (!track->lead_in && stack && stack->tid == track->tid && stack->frames.count &&
		vec_last(&stack->frames)->tag);
}

static bool keeps_track(const struct flow_filter *filter, const struct track *track)
{
	if (filter->branch_limit)
		return *branch_count(filter, track) <= filter->branch_limit;
	return wants_time(filter->criteria, sharer_stream_time(&filter->sharer)) &&
	       wants_track(filter->criteria, &filter->sharer.reader.catalog, track);
}

static __attribute__((noinline)) void judge_block(struct flow_filter *filter, uint32_t id)
{
	const struct catalog *catalog = &filter->sharer.reader.catalog;

	filter->verdicts.items[id] =
		wants_block(filter->criteria, catalog, &catalog->blocks.items[id]) ? WANTED
										   : UNWANTED;
}

static inline bool keeps_block(struct flow_filter *filter, const struct track *track, uint32_t id)
{
	const struct criteria *criteria = filter->criteria;
	const struct catalog *catalog = &filter->sharer.reader.catalog;
	const uint8_t *verdict = vec_at(&filter->verdicts, id);

	if (unlikely(*verdict == UNJUDGED))
		judge_block(filter, id);
	return *verdict == WANTED &&
	       (criteria->user == criteria->kernel ||
		wants_mode(criteria, catalog, track->context, &catalog->blocks.items[id]));
}

/* The gap names the block that flow went on to, so that the last branch keeps its target. */
static void cut(struct flow_filter *filter, const struct track *track, uint32_t next)
{
	struct filtered_source *source = source_of(filter, track);

	/* The flow before the gap lasts until now. */
	if (!source->cut && !is_stopped(source) && !filter->branch_limit &&
	    keeps_track(filter, track))
		filter_write_context(&filter->writer, track, sharer_stream_time(&filter->sharer));
	if (!source->cut)
		filter_write_mark(&filter->writer,
				  (struct mark){ .kind = MARK_GAP,
						 .detail = GAP_FILTERED,
						 .source = track->source,
						 .value = is_stopped(source) ? 0 : next });
	source->cut = true;
	source->shows_gap = false;
}

/* Readers know a frame if an instruction that was kept ran in it or above it. */
static void begin_keeping(struct flow_filter *filter, const struct track *track)
{
	struct filtered_source *source = source_of(filter, track);
	struct stack *stack = stacks_on(&filter->stacks, track->source);

	filter_write_context(&filter->writer, track, sharer_stream_time(&filter->sharer));
	if (follows_stack(filter, track) && stack->frames.count) {
		bool other_task = source->cut && source->rtos_task != stack->rtos_task;
		size_t known = other_task ? 0 : stack->frames.count;

		while (known && stack->frames.items[known - 1].start.instructions >= stack->tag)
			known--;
		if (source->owes_stack || stack->tag != stack->clock.instructions ||
		    (source->cut && known < stack->frames.count))
			filter_write_stack(&filter->writer, stack, known);
		stack->tag = stack->clock.instructions;
		source->rtos_task = stack->rtos_task;
	}
	source->cut = source->owes_stack = false;
}

static void keep_steps(struct flow_filter *filter, const struct track *track, const uint32_t *steps,
		       size_t count)
{
	filter_write_steps(&filter->writer, track->source, steps, count);
	filter->criteria->kept_any = true;
	if (filter->branch_counts && !filter->branch_limit) {
		uint64_t taken = 0;

		for (size_t i = 0; i < count; i++)
			taken += step_taken(steps[i]);
		*branch_count(filter, track) += taken;
	}
}

/* How many of the steps share the first one's fate, which goes in `kept`. */
static size_t judge_steps(struct flow_filter *filter, const struct track *track,
			  const uint32_t *steps, size_t count, bool *kept)
{
	size_t alike = 0;

	*kept = keeps_track(filter, track);
	if (!*kept && filter->branch_limit) {
		uint64_t *branches = branch_count(filter, track), left = *branches;

		while (alike < count && left > filter->branch_limit)
			left -= step_taken(steps[alike++]);
		*branches = left;
		return alike;
	}
	if (!*kept || !filter->judges_blocks)
		return count;
	*kept = keeps_block(filter, track, step_block(*steps));
	while (++alike < count && keeps_block(filter, track, step_block(steps[alike])) == *kept)
		continue;
	return alike;
}

static void write_cycles(struct flow_filter *filter, const struct track *track, uint64_t cycles)
{
	if (!filter->sharer.bypassed && !track->lead_in)
		filter_write_mark(&filter->writer, (struct mark){ .kind = MARK_CYCLES,
								  .source = track->source,
								  .value = cycles });
}

/* The cycles of some of the steps at hand, which follow `done` instructions of them. */
static uint64_t take_cycles(const struct sharer *sharer, const uint32_t *steps, size_t count,
			    uint64_t *done)
{
	const struct share *share = &sharer->now;
	uint64_t before = *done ? share_of(share->cycles, *done, share->instructions) : 0;

	for (size_t i = 0; i < count && share->cycles; i++)
		*done += sharer->reader.catalog.blocks.items[step_block(steps[i])].count;
	return share_of(share->cycles, *done, share->instructions) - before;
}

/* Runs steps, up to any that enters or leaves a call that is named. Returns how many. */
static size_t follow_steps(struct flow_filter *filter, const struct track *track,
			   const uint32_t *steps, size_t count, bool *kept)
{
	struct stack *stack = NULL;

	if (follows_stack(filter, track) && *kept)
		stack = stacks_reach(&filter->stacks, track, step_block(*steps));
	*kept = *kept && is_in_wanted_call(filter, track);
	if (*kept)
		begin_keeping(filter, track);
	if (follows_stack(filter, track))
		count = stacks_steps(&filter->stacks, track, steps, count);
	if (*kept && stack)
		stack->tag = stack->clock.instructions;
	return count;
}

static void filter_steps(void *self, const struct track *track, const uint32_t *steps, size_t count)
{
	struct flow_filter *filter = self;
	uint64_t done = 0;
	bool kept;

	for (size_t alike; count; steps += alike, count -= alike) {
		alike = judge_steps(filter, track, steps, count, &kept);
		alike = follow_steps(filter, track, steps, alike, &kept);

		uint64_t cycles = take_cycles(&filter->sharer, steps, alike, &done);

		if (kept) {
			keep_steps(filter, track, steps, alike);
			write_cycles(filter, track, cycles);
		} else {
			cut(filter, track, step_block(*steps));
		}
		pending_leave(&source_of(filter, track)->pending, &filter->sharer.reader.catalog,
			      steps[alike - 1]);
	}
}

static void keep_mark(struct flow_filter *filter, const struct track *track, struct mark mark)
{
	filter_write_context(&filter->writer, track, sharer_stream_time(&filter->sharer));
	filter_write_mark(&filter->writer, mark);
}

/* An exception stays with the code that it interrupts, and a count with no path is in none. */
static void filter_event(struct flow_filter *filter, const struct track *track,
			 const struct mark *mark)
{
	struct filtered_source *source = source_of(filter, track);
	uint32_t location = mark->kind == MARK_EXCEPTION ? (uint32_t)mark->value : 0;
	bool follows_code = mark->kind == MARK_EXCEPTION && !is_stopped(source);
	bool kept = follows_code && (source->cut || !source->pending.flags)
			    ? !source->cut
			    : keeps_block(filter, track, location);

	if (follows_stack(filter, track))
		stacks_reach(&filter->stacks, track, location);
	if (kept && keeps_track(filter, track) && is_in_wanted_call(filter, track)) {
		begin_keeping(filter, track);
		filter_write_mark(&filter->writer, *mark);
		if (mark->kind == MARK_NO_PATH)
			write_cycles(filter, track, filter->sharer.now.cycles);
	} else {
		cut(filter, track, location);
	}
}

/* What was lost may have been wanted code, so only its thread, CPU and time can remove a gap. */
static void filter_gap(struct flow_filter *filter, const struct track *track, struct mark mark)
{
	struct filtered_source *source = source_of(filter, track);

	if (mark.detail == GAP_FILTERED || !keeps_track(filter, track) ||
	    !is_in_wanted_call(filter, track)) {
		cut(filter, track, (uint32_t)mark.value);
		return;
	}
	if ((source->cut || is_stopped(source)) &&
	    !keeps_block(filter, track, (uint32_t)mark.value))
		mark.value = 0;
	keep_mark(filter, track, mark);
	source->shows_gap = true;
}

static void filter_mark(void *self, const struct track *track, const struct mark *mark)
{
	struct flow_filter *filter = self;
	struct filtered_source *source = source_of(filter, track);
	struct completed_branch unused;

	if (mark->kind == MARK_EXCEPTION || mark->kind == MARK_NO_PATH) {
		filter_event(filter, track, mark);
	} else if (mark->kind == MARK_GAP) {
		filter_gap(filter, track, *mark);
	} else if (mark->kind == MARK_STACK || mark->kind == MARK_FRAME) {
		source->owes_stack = true;
	} else if (mark->kind == MARK_SKIPPED || mark->kind == MARK_LEAD_IN) {
		if (mark->kind == MARK_SKIPPED ? source->shows_gap : !filter->branch_counts)
			filter_write_mark(&filter->writer, *mark);
	} else if (mark->kind != MARK_CONTEXT && !source->cut) {
		/* The other marks stay with the flow before them. */
		if (keeps_track(filter, track))
			keep_mark(filter, track, *mark);
		else if (!is_stopped(source))
			filter_write_mark(&filter->writer, *mark);
	}
	if (follows_stack(filter, track))
		stacks_mark(&filter->stacks, track, mark);
	pending_take_mark(&source->pending, mark, &unused);
}

static void forget_blocks(void *self)
{
	struct flow_filter *filter = self;

	filter->verdicts.count = 0;
	stacks_reset(&filter->stacks);
	filter_write_reset(&filter->writer);
}

void flow_filter_begin(struct flow_filter *filter, uint32_t stages, struct output *out)
{
	/* A shard's lead-in is filtered like the rest, but is no part of anyone's last branches. */
	static const struct flow_visitor visitors[] = {
		{ false, filter_steps, filter_mark, forget_blocks },
		{ true, filter_steps, filter_mark, forget_blocks },
	};
	static const struct stack_visitor finding_calls = { enter_call, leave_call };
	const struct criteria *criteria = filter->criteria;

	filter->judges_blocks = criteria->binaries.count || criteria->symbols.count ||
				criteria->user != criteria->kernel;

	/* Threads that are kept or removed whole need no frames. */
	filter->follows_stacks = filter->judges_blocks || filter->branch_limit ||
				 stages & STAGE_FILTER || criteria->cpus.count ||
				 criteria->times.count || criteria->comms.count ||
				 criteria->calls.count;
	stacks_init(&filter->stacks, &filter->sharer.reader,
		    criteria->calls.count ? &finding_calls : NULL, filter);
	filter->stacks.tail_calls = true;
	filter->stacks.functions = filter->functions ?: filter->stacks.functions;
	sharer_init(&filter->sharer, stages, &visitors[!filter->branch_counts], filter);
	filter_writer_init(&filter->writer, &filter->sharer.reader.catalog, out);
}

bool flow_filter_writes(uint16_t type)
{
	return frame_is_flow(type) || type == FRAME_REGION || type == FRAME_TASK ||
	       type == FRAME_BLOCKS || type == FRAME_SPANS || type == FRAME_RESET;
}

struct error *flow_filter_add(struct flow_filter *filter, const struct frame *frame,
			      const struct record *record)
{
	if (frame->type == FRAME_TIMEBASE && record->timebase.timebase == TIMEBASE_NONE &&
	    filter->criteria->times.count)
		return error_new("the recording has no times to filter by");
	if (frame_is_flow(frame->type) && !filter->has_flow) {
		filter->has_flow = true;
		filter->sharer.bypassed =
			!filter->follows_stacks ||
			!weight_is_known(&filter->sharer.reader.catalog, WEIGHT_CYCLES);
	}
	TRY(sharer_add(&filter->sharer, frame, record));

	/* The next stream's calls are numbered after all of this one's. */
	if (criteria_are_past(filter->criteria, sharer_stream_time(&filter->sharer)) &&
	    !filter->criteria->calls.count)
		filter->follows_stacks = false;
	if (frame->type == FRAME_TASK)
		filter_write_frame(&filter->writer, frame);
	else if (frame_is_flow(frame->type))
		flow_flush(&filter->writer.flow);
	return NULL;
}

void flow_filter_end(struct flow_filter *filter)
{
	sharer_finish(&filter->sharer);
	filter_writer_finish(&filter->writer);
	stacks_free(&filter->stacks);
	sharer_free(&filter->sharer);
	vec_free(&filter->sources);
	vec_free(&filter->verdicts);
}
