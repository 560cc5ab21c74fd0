#include "gdbserver/replay.h"

#define NOWHERE ((struct position){ NO_STEP, 0 })

static bool precedes(struct position a, struct position b)
{
	return a.step < b.step || (a.step == b.step && a.at < b.at);
}

static const struct history_block *block_at(const struct replay *replay, uint64_t step)
{
	return history_block_at(replay->process->history, step);
}

/* The instruction that holds the byte before `at`. */
static struct position instruction_before(const struct replay *replay, uint64_t step, uint32_t at)
{
	const struct history_block *block = block_at(replay, step);

	at = MIN(at, block->key.size);
	return (struct position){
		step, at ? history_instruction_start(replay->process->history, block, at - 1) : 0
	};
}

/* A thread's nearest instruction in `step` or beyond. Sets `gap`, unless NULL, on passing one. */
static struct position seek(const struct replay *replay, uint32_t thread, uint64_t step,
			    bool forward, uint32_t *gap)
{
	for (; (step = history_seek(replay->process->history, thread, step, forward)) != NO_STEP;
	     step += forward ? 1 : UINT64_MAX) {
		const struct history_block *block = block_at(replay, step);

		if (process_shows(replay->process, block))
			return instruction_before(replay, step, forward ? 0 : UINT32_MAX);
		if (gap && block->key.gap)
			*gap = block->key.gap;
	}
	return NOWHERE;
}

void replay_init(struct replay *replay, struct process *process)
{
	const struct history_thread *thread =
		history_thread(process->history, process->last_thread);

	*replay = (struct replay){ .process = process };
	replay->end = seek(replay, process->last_thread, thread->final, false, NULL);
	if (replay->end.step == NO_STEP)
		replay->end = (struct position){ thread->last, 0 };
	replay->cursor = replay->end;
}

void replay_free(struct replay *replay)
{
	vec_free(&replay->breakpoints);
	vec_free(&replay->stops);
}

struct position replay_position(struct replay *replay, uint32_t thread)
{
	struct position cursor = replay->cursor;
	struct position found = seek(replay, thread, cursor.step, true, NULL);

	if (found.step == NO_STEP)
		found = seek(replay, thread, cursor.step, false, NULL);
	if (found.step == NO_STEP) /* all of its code is of the other width */
		return (struct position){ history_thread(replay->process->history, thread)->last,
					  0 };
	return found.step == cursor.step ? cursor : found;
}

static size_t breakpoints_below(const struct replay *replay, uint64_t address)
{
	return PARTITION_POINT(i, replay->breakpoints.count,
			       replay->breakpoints.items[i] < address);
}

void replay_set_breakpoint(struct replay *replay, uint64_t address, bool set)
{
	size_t index = breakpoints_below(replay, address),
	       after = replay->breakpoints.count - index;

	if (set == (after && replay->breakpoints.items[index] == address))
		return;
	if (set) {
		vec_push(&replay->breakpoints, address);
		memmove(&replay->breakpoints.items[index + 1], &replay->breakpoints.items[index],
			after * sizeof(address));
		replay->breakpoints.items[index] = address;
	} else {
		vec_remove(&replay->breakpoints, index, 1);
	}
	replay->stops.count = 0;
}

static bool load_object(struct replay *replay, const struct history_block *block)
{
	struct object *object = process_displaced(replay->process, block);

	if (object) {
		process_load(replay->process, object);
		replay->stops.count = 0;
	}
	return object;
}

static void move(struct replay *replay, struct position to)
{
	replay->cursor = precedes(replay->end, to) ? replay->end : to;
}

struct replay_stop replay_step(struct replay *replay, uint32_t thread, bool forward)
{
	struct position from = replay_position(replay, thread), to;
	const struct history_block *block = block_at(replay, from.step);
	uint32_t end = block->key.size
			       ? history_instruction_end(replay->process->history, block, from.at)
			       : 0;
	uint32_t gap = 0;

	if (forward && end < block->key.size)
		to = (struct position){ from.step, end };
	else if (!forward && from.at)
		to = instruction_before(replay, from.step, from.at);
	else
		to = seek(replay, thread, forward ? from.step + 1 : from.step - 1, forward, &gap);
	if (to.step == NO_STEP)
		return (struct replay_stop){ forward ? STOP_END : STOP_BEGIN, thread, 0 };
	if (load_object(replay, block_at(replay, to.step)))
		return (struct replay_stop){ STOP_OBJECTS, thread, 0 };

	/*
	 * What other threads ran in between stays ahead, so that a run still finds its breakpoints.
	 */
	move(replay,
	     forward && !gap && to.step != from.step ? (struct position){ from.step + 1, 0 } : to);
	return (struct replay_stop){ gap ? STOP_GAP : STOP_STEPPED, thread, gap };
}

/* The first or last breakpoint among the bytes of a block from `low` to `high`. */
static bool find_breakpoint(const struct replay *replay, const struct history_block *block,
			    uint32_t low, uint32_t high, bool forward, uint32_t *at)
{
	size_t first = breakpoints_below(replay, block->key.address + low);
	size_t end = breakpoints_below(replay, block->key.address + MIN(high, block->key.size));

	if (first >= end)
		return false;
	*at = history_instruction_start(
		replay->process->history, block,
		(uint32_t)(replay->breakpoints.items[forward ? first : end - 1] -
			   block->key.address));
	return true;
}

static void mark_stops(struct replay *replay)
{
	uint32_t at;

	table_each(const struct history_block, block, &replay->process->history->blocks)
		vec_push(&replay->stops,
			 block->key.gap ||
				 (process_shows(replay->process, block) &&
				  (process_displaced(replay->process, block) ||
				   find_breakpoint(replay, block, 0, UINT32_MAX, true, &at))));
}

/* Looks at a step whose block is marked. If the run ends there, this moves the cursor. */
static bool stops_at(struct replay *replay, uint64_t step, bool forward, struct replay_stop *stop)
{
	const struct history_block *block = block_at(replay, step);
	bool is_current = step == replay->cursor.step;
	uint32_t low = is_current && forward ? replay->cursor.at : 0;
	uint32_t high = is_current && !forward ? replay->cursor.at : UINT32_MAX, at;

	if (!high)
		return false;
	if (block->key.gap) {
		stop->reason = STOP_GAP;
		stop->gap = block->key.gap;

		struct position before = seek(replay, stop->thread, step, false, NULL);

		move(replay, forward		      ? (struct position){ step + 1, 0 }
			     : before.step == NO_STEP ? (struct position){ step, 0 }
						      : before);
	} else if (load_object(replay, block)) {
		stop->reason = STOP_OBJECTS;
		if (!is_current)
			move(replay, (struct position){ step + !forward, 0 });
	} else if (find_breakpoint(replay, block, low, high, forward, &at)) {
		stop->reason = STOP_BREAKPOINT;
		move(replay, (struct position){ step, at });
	} else {
		return false;
	}
	return true;
}

/* The nearest step from `step` to `limit` whose block is marked; or NO_STEP. */
static uint64_t next_marked(struct replay *replay, uint64_t step, uint64_t limit, bool forward)
{
	const uint8_t *stops = replay->stops.items;
	uint64_t stride = forward ? 1 : UINT64_MAX;

	while (forward ? step <= limit : step + 1 > limit) {
		uint64_t first = step - step % PAGE_ITEMS;
		uint64_t last = forward ? MIN(first + PAGE_ITEMS - 1, limit) : MAX(first, limit);
		const uint32_t *blocks = paged_at(&replay->process->history->step_blocks, first);

		for (; step != last + stride; step += stride)
			if (stops[blocks[step - first]])
				return step;
	}
	return NO_STEP;
}

struct replay_stop replay_run(struct replay *replay, uint32_t thread, bool forward)
{
	const struct process *process = replay->process;
	uint32_t edge = thread != ALL_THREADS ? thread
			: forward	      ? process->last_thread
					      : process->first_thread;
	uint64_t limit = forward ? replay->end.step : history_thread(process->history, edge)->first;

	if (!replay->stops.count)
		mark_stops(replay);
	for (uint64_t step = replay->cursor.step;
	     (step = next_marked(replay, step, limit, forward)) != NO_STEP;
	     step += forward ? 1 : UINT64_MAX) {
		struct replay_stop stop = { .thread = history_thread_at(process->history, step) };

		if (process->thread_ids.items[stop.thread] &&
		    (thread == ALL_THREADS || thread == stop.thread) &&
		    stops_at(replay, step, forward, &stop))
			return stop;
	}
	if (forward || limit <= replay->cursor.step)
		replay->cursor = forward ? replay->end : (struct position){ limit, 0 };
	return (struct replay_stop){ forward ? STOP_END : STOP_BEGIN, edge, 0 };
}
