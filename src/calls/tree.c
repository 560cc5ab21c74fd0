/* A line for each function that is entered, indented by its depth. */
#include "calls/calls.h"

#include <stdio.h>

#include "base/text.h"

/* Beyond this, a line gives its depth as a number. */
#define MAX_INDENT ((size_t)100)

static const char *const notes[] = {
	[ENTRY_CALL] = "",
	[ENTRY_JUMP] = " (jump)",
	[ENTRY_EXCEPTION] = " (exception)",
	[ENTRY_SIGNAL] = " (signal)",
	[ENTRY_CALLBACK] = " (callback)",
	[ENTRY_UNKNOWN] = " (already running)",
	[ENTRY_PART] = " (cold part)",
	[ENTRY_INLINED] = " (inlined)",
};

/* The columns before the indentation, which most lines share with the one before. */
struct heading {
	char *text, *comm;
	int32_t tid;
	uint32_t rtos_task;
	uint16_t source;
	uint64_t time;
};

static void start(struct calls *calls)
{
	calls->state = xcalloc(1, sizeof(struct heading));
}

static void forget_heading(struct calls *calls)
{
	struct heading *heading = calls->state;

	free(heading->text);
	free(heading->comm);
	*heading = (struct heading){ 0 };
}

static const char *heading_of(struct calls *calls, const struct stack *stack)
{
	const struct catalog *catalog = call_reader_catalog(&calls->reader);
	const char *comm = catalog->tasks.items[stack->task].comm;
	struct heading *heading = calls->state;

	if (heading->text && heading->tid == stack->tid && heading->source == stack->source &&
	    heading->rtos_task == stack->rtos_task && heading->time == stack->clock.time &&
	    strcmp(heading->comm, comm) == 0)
		return heading->text;

	autofree char *thread = calls_thread_name(calls, stack);
	autofree char *name = text_printable(thread);

	forget_heading(calls);
	*heading = (struct heading){ NULL,	    xstrdup(comm),    stack->tid, stack->rtos_task,
				     stack->source, stack->clock.time };
	if (catalog->timebase.timebase == TIMEBASE_NONE)
		heading->text = xasprintf("%16s %7d: ", name, stack->tid);
	else
		heading->text = xasprintf("%16s %7d %5" PRIu64 ".%09" PRIu64 ": ", name, stack->tid,
					  stack->clock.time / NS_PER_SECOND,
					  stack->clock.time % NS_PER_SECOND);
	return heading->text;
}

static void enter(void *self, struct stack *stack)
{
	struct calls *calls = self;
	const struct stack_frame *frame = vec_last(&stack->frames);

	if (stack->frames.count > calls->max_depth)
		return;

	const char *heading = heading_of(calls, stack);
	const char *name = calls_printable_name(calls, frame->function);
	size_t depth = stack->frames.count - 1, indent = 2 * MIN(depth, MAX_INDENT);
	char *to = output_reserve(calls->out, strlen(heading) + indent + strlen(name) + 64);

	to = (char *)memset(stpcpy(to, heading), ' ', indent) + indent;
	if (depth > MAX_INDENT)
		to += sprintf(to, "[%zu] ", depth);
	to = stpcpy(stpcpy(to, name), notes[frame->entry]);
	*to++ = '\n';
	output_commit(calls->out, to);
}

static void finish(struct calls *calls)
{
	free(calls->state);
}

const struct calls_format calls_tree = {
	.visitor = { .frames = { .enter = enter } },
	.start = start,
	.end_stream = forget_heading,
	.finish = finish,
};
