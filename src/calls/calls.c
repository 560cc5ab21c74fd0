#include "calls/calls.h"

#include "base/text.h"

const char *calls_printable_name(struct calls *calls, uint32_t function)
{
	char **name = vec_at(&calls->printable_names, function);

	if (!*name)
		*name = text_printable(function_name(&calls->functions, function));
	return *name;
}

char *calls_thread_name(const struct calls *calls, const struct stack *stack)
{
	const char *comm = call_reader_catalog(&calls->reader)->tasks.items[stack->task].comm;

	if (*comm)
		return xstrdup(comm);
	if (stack->tid > 0)
		return xasprintf(":%d", stack->tid);
	if (stack->rtos_task == RTOS_UNDECIDED)
		return xasprintf(":source%u/task?", stack->source);
	if (stack->rtos_task)
		return xasprintf(":source%u/task%u", stack->source, stack->rtos_task);
	return xasprintf(":source%u", stack->source);
}

const char *calls_exception_name(unsigned kind)
{
	return kind == BRANCH_SYSCALL	  ? "system call"
	       : kind == BRANCH_FAULT	  ? "fault"
	       : kind == BRANCH_INTERRUPT ? "interrupt"
					  : "exception";
}

static struct error *begin(void *self, uint32_t stages)
{
	struct calls *calls = self;
	struct call_options options = { calls->tail_calls, calls->inlined,
					calls->weight == WEIGHT_CYCLES,
					calls->weight == WEIGHT_TIME };

	call_reader_init(&calls->reader, stages, &options, &calls->functions,
			 &calls->format->visitor, calls);
	if (calls->format->shows_no_times && calls->weight != WEIGHT_TIME)
		calls->reader.sharer.reader.ignores |= FLOW_IGNORES_TIME;
	calls->has_flow = false;
	return NULL;
}

static struct error *choose_weight(struct calls *calls)
{
	const struct catalog *catalog = call_reader_catalog(&calls->reader);

	calls->stream_weight = calls->weight;
	if (weight_is_known(catalog, calls->weight))
		return NULL;
	if (calls->falls_back) {
		calls->stream_weight = WEIGHT_INSTRUCTIONS;
		return NULL;
	}
	/* The times of chunks give no durations, but do place calls on a timeline. */
	if (calls->format->is_timeline && calls->weight == WEIGHT_TIME &&
	    catalog->timebase.timebase == TIMEBASE_AUX)
		return NULL;
	return weight_check(catalog, calls->weight);
}

static struct error *take_frame(void *self, const struct frame *frame, const struct record *record)
{
	struct calls *calls = self;

	if (frame_is_flow(frame->type) && !calls->has_flow) {
		calls->has_flow = true;
		TRY(choose_weight(calls));
	}
	TRY(call_reader_add(&calls->reader, frame, record));
	if (calls->format->tidy)
		calls->format->tidy(calls);
	return NULL;
}

static struct error *end(void *self, UNUSED enum status status)
{
	struct calls *calls = self;

	call_reader_finish(&calls->reader);
	if (calls->format->end_flow)
		calls->format->end_flow(calls);
	call_reader_free(&calls->reader);
	if (calls->format->end_stream)
		calls->format->end_stream(calls);
	return NULL;
}

struct stream_handler calls_reading(const struct calls *calls)
{
	return (struct stream_handler){ .needs = calls->inlined ? STAGE_LINES : STAGE_SYMBOLIZE,
					.begin = begin,
					.frame = take_frame,
					.end = end };
}

void calls_start(struct calls *calls)
{
	if (calls->format->start)
		calls->format->start(calls);
}

void calls_finish(struct calls *calls)
{
	if (calls->format->finish)
		calls->format->finish(calls);
	vec_each(name, &calls->printable_names)
		free(*name);
	vec_free(&calls->printable_names);
	functions_free(&calls->functions);
}
