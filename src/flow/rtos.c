#include "flow/rtos.h"

#define MAX_PARKED 256

bool rtos_may_run(const struct arrival *at)
{
	return at->stack->tid <= 0 &&
	       at->stacks->reader->catalog.sources.items[at->stack->source].profile != PROFILE_A;
}

/* The index of the frame that a parked task leaves at its Nth return; 0 if it has none. */
static size_t nth_return(const struct stack *task, uint32_t returns)
{
	uint32_t depth = vec_last(&task->frames)->depth;

	if (returns >= depth)
		return 0;
	return PARTITION_POINT(i, task->frames.count,
			       task->frames.items[i].depth <= depth - returns);
}

static bool have_same_callers(const struct stack *a, const struct stack *b)
{
	for (size_t i = 0; i < a->frames.count && a->frames.count == b->frames.count; i++)
		if (a->frames.items[i].return_address != b->frames.items[i].return_address)
			return false;
	return a->frames.count == b->frames.count;
}

static void take_over(struct stack *stack, struct stack task)
{
	task.context = stack->context;
	task.turn = stack->turn;
	task.losses = stack->losses;
	task.clock.time = MAX(task.clock.time, stack->clock.time);
	*stack = task;
}

/*
 * The running stack has no callers yet. It is that of a parked task, if just one resumes where it
 * did and returns as it has. Of tasks that nothing can tell apart, the one that waited longest
 * runs.
 */
static void decide_task(const struct arrival *at)
{
	struct stacks *stacks = at->stacks;
	struct stack *stack = at->stack, *found = NULL;
	uint32_t returns = stack->returns;

	vec_each(task, &stacks->parked) {
		if (task->source != stack->source || task->tid != stack->tid ||
		    task->next_address != stack->resumed_at ||
		    (returns && task->frames.items[nth_return(task, returns)].return_address !=
					at->site->address))
			continue;
		if (found && !have_same_callers(found, task))
			return;
		found = found ?: task;
	}
	if (!found) {
		stack->rtos_task = ++stacks->rtos_tasks;
		return;
	}
	frames_unwind(at, 0);
	vec_free(&stack->frames);
	take_over(stack, *found);
	vec_remove(&stacks->parked, (size_t)(found - stacks->parked.items), 1);
	if (returns) {
		stack->gaps++; /* the flow since it resumed was not counted as its own */
		frames_unwind(at, nth_return(stack, returns));
	}
}

void rtos_switch_task(const struct arrival *at)
{
	struct stacks *stacks = at->stacks;
	struct stack *stack = at->stack;

	if (stacks->parked.count == MAX_PARKED) {
		stack_abandon(stacks, stacks->parked.items, 0);
		vec_free(&stacks->parked.items->frames);
		vec_remove(&stacks->parked, 0, 1);
	}
	if (stack->rtos_task == RTOS_UNDECIDED || !stack->frames.count) {
		stack_abandon(stacks, stack, 0);
		vec_free(&stack->frames);
	} else {
		vec_push(&stacks->parked, *stack);
	}
	take_over(stack, (struct stack){ .pid = stack->pid,
					 .tid = stack->tid,
					 .task = stack->task,
					 .rtos_task = RTOS_UNDECIDED,
					 .source = stack->source,
					 .program = stack->program,
					 .resumed_at = at->site->address });
	decide_task(at);
	if (!stack->frames.count)
		frame_push(at, ENTRY_UNKNOWN);
}

void rtos_return(const struct arrival *at)
{
	at->stack->returns++;
	frames_unwind(at, 0);
	decide_task(at);
	if (!at->stack->frames.count)
		frame_push(at, ENTRY_UNKNOWN);
}
