/* Trace Event JSON, an event on each line, written as the flow comes. */
#include "calls/calls.h"

#include "base/json.h"

/* Above any TID of Linux. A source whose thread is not known is shown as this plus its ID. */
#define FIRST_SOURCE_TID (1 << 22)

/* What a thread's events say. A frame's tag is the index of the lane that it began in. */
struct lane {
	struct lane_key {
		int32_t pid, tid;
	} key;
	char *comm;
	uint64_t latest;
	char phase;	/* of the latest event; 0 before a stream's first */
	uint64_t shift; /* keeps a later stream's events after those of an earlier one */
};

struct timeline {
	struct table lanes;
	const char *separator;
};

static void start(struct calls *calls)
{
	struct timeline timeline = { TABLE(struct lane, key), "" };

	calls->state = xmemdup(&timeline, sizeof(timeline));
	output_printf(calls->out, "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[");
}

static void open_event(struct calls *calls, const struct lane *lane, char phase, const char *name)
{
	struct timeline *timeline = calls->state;

	output_printf(calls->out, "%s\n{\"ph\":\"%c\",\"pid\":%d,\"tid\":%d,\"name\":%s,",
		      timeline->separator, phase, lane->key.pid, lane->key.tid, name);
	timeline->separator = ",";
}

static void name_lane(struct calls *calls, struct lane *lane, const struct stack *stack)
{
	const char *comm = calls->reader.catalog.tasks.items[stack->task].comm;

	if (!*comm || (lane->comm && strcmp(lane->comm, comm) == 0))
		return;

	autofree char *quoted = json_quoted(comm);

	free(lane->comm);
	lane->comm = xstrdup(comm);
	open_event(calls, lane, 'M', "\"thread_name\"");
	output_printf(calls->out, "\"args\":{\"name\":%s}}", quoted);
	if (lane->key.pid == lane->key.tid) {
		open_event(calls, lane, 'M', "\"process_name\"");
		output_printf(calls->out, "\"args\":{\"name\":%s}}", quoted);
	}
}

static uint64_t now(const struct calls *calls, const struct stack *stack)
{
	uint8_t timebase = calls->reader.catalog.timebase.timebase;
	bool has_timestamps = timebase == TIMEBASE_TRACE || timebase == TIMEBASE_PERF;

	if (calls->clock == CLOCK_TIME || (calls->clock == CLOCK_AUTO && has_timestamps))
		return stack->time;
	return stack->instructions;
}

/* speedscope sorts a B and an E of one time by their names, so such a pair is kept apart. */
static void advance(struct lane *lane, uint64_t time, char phase)
{
	uint64_t earliest = lane->latest + (phase != lane->phase && (lane->phase || lane->latest));

	if (!lane->phase)
		lane->shift = subtract_saturating(earliest, time);
	lane->latest = MAX(time + lane->shift, earliest);
	lane->phase = phase;
}

static void write_event(struct calls *calls, const struct stack *stack, char phase)
{
	const struct timeline *timeline = calls->state;
	const struct stack_frame *frame = vec_last(&stack->frames);
	struct lane *lane = (struct lane *)timeline->lanes.entries + frame->tag;

	advance(lane, now(calls, stack), phase);
	open_event(calls, lane, phase, calls_name(calls, frame->function));
	output_printf(calls->out, "\"ts\":%" PRIu64 ".%03" PRIu64 "}", lane->latest / 1000,
		      lane->latest % 1000);
}

static uint32_t lane_of(struct timeline *timeline, const struct stack *stack)
{
	int32_t tid = stack->tid > 0 ? stack->tid : FIRST_SOURCE_TID + stack->source;
	struct lane_key key = { stack->pid == NONE ? tid : stack->pid, tid };
	const struct lane *lane = table_get(&timeline->lanes, &key);

	return (uint32_t)(lane - (const struct lane *)timeline->lanes.entries);
}

static void enter(void *self, struct stack *stack, UNUSED enum entry entry)
{
	struct calls *calls = self;
	struct timeline *timeline = calls->state;
	struct stack_frame *frame = vec_last(&stack->frames);

	/* A thread's PID may become known late, and its open frames must end where they began. */
	frame->tag = stack->frames.count > 1 ? frame[-1].tag : lane_of(timeline, stack);
	name_lane(calls, (struct lane *)timeline->lanes.entries + frame->tag, stack);
	write_event(calls, stack, 'B');
}

static void leave(void *self, struct stack *stack)
{
	write_event(self, stack, 'E');
}

static void end_stream(struct calls *calls)
{
	table_each(struct lane, lane, &((struct timeline *)calls->state)->lanes)
		lane->phase = 0;
}

static void finish(struct calls *calls)
{
	struct timeline *timeline = calls->state;

	output_printf(calls->out, "\n]}\n");
	table_each(struct lane, lane, &timeline->lanes)
		free(lane->comm);
	table_free(&timeline->lanes);
	free(timeline);
}

const struct calls_format calls_timeline = {
	.visitor = { enter, leave },
	.start = start,
	.end_stream = end_stream,
	.finish = finish,
	.spell = json_quoted,
};
