/* Trace Event JSON, an event on each line, written as the flow comes. */
#include "calls/calls.h"

#include "base/json.h"

/* Above any TID of Linux. A source whose thread is not known is shown as this plus its ID. */
#define FIRST_SOURCE_TID (1 << 22)

/* What a thread's events say. A frame's tag is the index of the row that it began in. */
struct timeline_row {
	struct row_key {
		int32_t pid, tid;
	} key;
	char *comm;
	uint64_t latest;
	char phase;	/* of the latest event; 0 before a stream's first */
	uint64_t shift; /* keeps a later stream's events after those of an earlier one */
};

struct timeline {
	struct table rows;
	const char *separator;
};

static void start(struct calls *calls)
{
	struct timeline timeline = { TABLE(struct timeline_row, key), "" };

	calls->state = xmemdup(&timeline, sizeof(timeline));
	output_printf(calls->out, "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[");
}

static void open_event(struct calls *calls, const struct timeline_row *row, char phase,
		       const char *name)
{
	struct timeline *timeline = calls->state;

	output_printf(calls->out, "%s\n{\"ph\":\"%c\",\"pid\":%d,\"tid\":%d,\"name\":%s,",
		      timeline->separator, phase, row->key.pid, row->key.tid, name);
	timeline->separator = ",";
}

static void name_row(struct calls *calls, struct timeline_row *row, const struct stack *stack)
{
	const char *comm = calls->reader.catalog.tasks.items[stack->task].comm;

	if (!*comm || (row->comm && strcmp(row->comm, comm) == 0))
		return;

	autofree char *quoted = json_quoted(comm);

	free(row->comm);
	row->comm = xstrdup(comm);
	open_event(calls, row, 'M', "\"thread_name\"");
	output_printf(calls->out, "\"args\":{\"name\":%s}}", quoted);
	if (row->key.pid == row->key.tid) {
		open_event(calls, row, 'M', "\"process_name\"");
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
static void advance(struct timeline_row *row, uint64_t time, char phase)
{
	uint64_t earliest = row->latest + (phase != row->phase && (row->phase || row->latest));

	if (!row->phase)
		row->shift = subtract_saturating(earliest, time);
	row->latest = MAX(time + row->shift, earliest);
	row->phase = phase;
}

static void write_event(struct calls *calls, const struct stack *stack, char phase)
{
	const struct timeline *timeline = calls->state;
	const struct stack_frame *frame = vec_last(&stack->frames);
	struct timeline_row *row = (struct timeline_row *)timeline->rows.entries + frame->tag;

	advance(row, now(calls, stack), phase);
	open_event(calls, row, phase, calls_name(calls, frame->function));
	output_printf(calls->out, "\"ts\":%" PRIu64 ".%03" PRIu64 "}", row->latest / 1000,
		      row->latest % 1000);
}

static uint32_t row_of(struct timeline *timeline, const struct stack *stack)
{
	int32_t tid = stack->tid > 0 ? stack->tid : FIRST_SOURCE_TID + stack->source;
	struct row_key key = { stack->pid == NONE ? tid : stack->pid, tid };
	const struct timeline_row *row = table_get(&timeline->rows, &key);

	return (uint32_t)(row - (const struct timeline_row *)timeline->rows.entries);
}

static void enter(void *self, struct stack *stack, UNUSED enum entry entry)
{
	struct calls *calls = self;
	struct timeline *timeline = calls->state;
	struct stack_frame *frame = vec_last(&stack->frames);

	/* A thread's PID may become known late, and its open frames must end where they began. */
	frame->tag = stack->frames.count > 1 ? frame[-1].tag : row_of(timeline, stack);
	name_row(calls, (struct timeline_row *)timeline->rows.entries + frame->tag, stack);
	write_event(calls, stack, 'B');
}

static void leave(void *self, struct stack *stack)
{
	write_event(self, stack, 'E');
}

static void end_stream(struct calls *calls)
{
	table_each(struct timeline_row, row, &((struct timeline *)calls->state)->rows)
		row->phase = 0;
}

static void finish(struct calls *calls)
{
	struct timeline *timeline = calls->state;

	output_printf(calls->out, "\n]}\n");
	table_each(struct timeline_row, row, &timeline->rows)
		free(row->comm);
	table_free(&timeline->rows);
	free(timeline);
}

const struct calls_format calls_timeline = {
	.visitor = { enter, leave },
	.start = start,
	.end_stream = end_stream,
	.finish = finish,
	.spell = json_quoted,
};
