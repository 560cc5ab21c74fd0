#include "print/tracker.h"

#include "flow/disasm.h"

struct tracked_thread {
	VEC(struct past_instruction) recent;
	size_t taken; /* among them */
	uint32_t line;
};

struct tracked_source {
	uint64_t uncounted; /* instructions since its last cycle count */
	struct ipc unshown;
};

void tracker_start(struct tracker *tracker, const struct flow_reader *reader)
{
	tracker->catalog = &reader->catalog;
	tracker->threads = THREAD_TABLE(struct tracked_thread);
	stacks_init(&tracker->stacks, reader, NULL, NULL);
}

void tracker_free(struct tracker *tracker)
{
	stacks_free(&tracker->stacks);
	thread_table_each(struct tracked_thread, thread, &tracker->threads)
		vec_free(&thread->recent);
	thread_table_free(&tracker->threads);
	vec_free(&tracker->sources);
	vec_free(&tracker->chain);
}

static struct tracked_thread *thread_of(struct tracker *tracker, const struct sample *sample)
{
	return thread_table_get(&tracker->threads, sample->actor.tid, sample->actor.source);
}

/* The index of the oldest of the last `branches` taken instructions before `end`, or else 0. */
static size_t go_back(const struct tracked_thread *thread, size_t end, size_t branches)
{
	while (end && branches)
		branches -= thread->recent.items[--end].taken;
	return end;
}

static void mark_taken(struct tracker *tracker, struct tracked_thread *thread)
{
	/* One more than is shown, since a sample may lie before the branch that ends its block. */
	size_t needed = (size_t)tracker->recent_branches + 1;

	if (!thread->recent.count || vec_last(&thread->recent)->taken)
		return;
	vec_last(&thread->recent)->taken = true;
	if (++thread->taken < 2 * needed)
		return;
	vec_remove(&thread->recent, 0, go_back(thread, thread->recent.count, needed));
	thread->taken = needed;
}

static void remember(struct tracker *tracker, struct tracked_thread *thread, uint32_t step)
{
	const struct catalog *catalog = tracker->catalog;
	struct place place = { .block = step_block(step) };
	const struct block *block = place_block(catalog, place);

	if (!block_code(catalog, block)) {
		thread->recent.count = thread->taken = 0;
		return;
	}
	for (; place.at < block->size; place.at += block_instruction_size(catalog, block, place.at))
		vec_push(&thread->recent,
			 (struct past_instruction){ .site = place_site(catalog, place),
						    .it_state = it_state_at(catalog, place) });
	if (step_taken(step))
		mark_taken(tracker, thread);
}

void tracker_steps(struct tracker *tracker, const struct track *track, const uint32_t *steps,
		   size_t count)
{
	struct tracked_source *source = vec_at(&tracker->sources, track->source);
	struct tracked_thread *thread =
		thread_table_get(&tracker->threads, track->tid, track->source);

	if (tracker->keeps_stacks && !track->lead_in)
		stacks_steps(&tracker->stacks, track, steps, count);
	for (size_t i = 0; i < count; i++) {
		source->uncounted += tracker->catalog->blocks.items[step_block(steps[i])].count;
		if (tracker->recent_branches)
			remember(tracker, thread, steps[i]);
	}
}

void tracker_mark(struct tracker *tracker, const struct track *track, const struct mark *mark)
{
	struct tracked_source *source = vec_at(&tracker->sources, track->source);
	struct tracked_thread *thread =
		thread_table_get(&tracker->threads, track->tid, track->source);

	if (tracker->keeps_stacks && !track->lead_in)
		stacks_mark(&tracker->stacks, track, mark);
	if (mark_breaks_flow(mark))
		thread->recent.count = thread->taken = 0;
	else if (mark->kind == MARK_EXCEPTION)
		mark_taken(tracker, thread);
	if (mark->kind == MARK_NO_PATH)
		source->uncounted += mark->value;
	if (mark->kind == MARK_CYCLES) {
		source->unshown.instructions += source->uncounted;
		source->unshown.cycles += mark->value;
		source->uncounted = 0;
	}
}

void tracker_reset(struct tracker *tracker)
{
	stacks_reset(&tracker->stacks);
}

uint32_t tracker_depth(const struct tracker *tracker, const struct sample *sample)
{
	const struct stack *stack = stacks_on(&tracker->stacks, sample->actor.source);
	unsigned kind = sample->kind == SAMPLE_BRANCH ? sample->flags & BRANCH_KIND : BRANCH_NONE;
	bool has_returned = !(sample->flags & BRANCH_STOPS) && kind >= BRANCH_RETURN;
	bool is_unseen =
		sample->flags & BRANCH_STOPS && kind >= BRANCH_CALL && kind < BRANCH_RETURN;

	/* The stack is at the target, and lacks a callee that has returned or is not traced. */
	return stack && stack->frames.count
		       ? vec_last(&stack->frames)->depth - !(has_returned || is_unseen)
		       : 0;
}

const site_vec *tracker_chain(struct tracker *tracker, const struct sample *sample, uint32_t limit)
{
	const struct stack *stack = stacks_on(&tracker->stacks, sample->actor.source);
	site_vec *chain = &tracker->chain;

	chain->count = 0;
	vec_push(chain, place_site(tracker->catalog, sample->from));
	for (size_t i = stack ? stack->frames.count : 0; i-- && chain->count < limit;) {
		const struct stack_frame *frame = &stack->frames.items[i];
		struct site site = place_site(tracker->catalog, frame->caller);

		if (!frame->return_address)
			continue;
		/*
		 * It keeps the call's names, since a call may be its function's last instruction.
		 */
		site.offset += frame->return_address - site.address;
		site.address = frame->return_address;
		vec_push(chain, site);
	}
	return chain;
}

const struct past_instruction *tracker_recent(struct tracker *tracker, const struct sample *sample,
					      size_t *count)
{
	const struct tracked_thread *thread = thread_of(tracker, sample);
	uint64_t address = place_block(tracker->catalog, sample->from)->address + sample->from.at;
	size_t end = thread->recent.count;

	/* The sample's block was the last to be remembered. */
	while (end && thread->recent.items[end - 1].site.address != address)
		end--;

	size_t first = end ? go_back(thread, end - 1, tracker->recent_branches) : 0;

	*count = end - first;
	return end ? thread->recent.items + first : NULL;
}

struct ipc tracker_take_ipc(struct tracker *tracker, const struct sample *sample)
{
	struct tracked_source *source = vec_at(&tracker->sources, sample->actor.source);
	struct ipc ipc = source->unshown;

	if (ipc.cycles)
		source->unshown = (struct ipc){ 0 };
	return ipc;
}

bool tracker_line_changes(struct tracker *tracker, const struct sample *sample, uint32_t line)
{
	struct tracked_thread *thread = thread_of(tracker, sample);
	const struct line_record *was = &tracker->catalog->lines.items[thread->line];
	const struct line_record *now = &tracker->catalog->lines.items[line];

	thread->line = line;
	return was->number != now->number || strcmp(was->file, now->file) != 0;
}
