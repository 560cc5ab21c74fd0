/* Statements that choose where trace goes, and deliver it in AUX and AUXTRACE records. */
#include "text.h"

#include <stdlib.h>

struct text_source *text_find_source(struct text *text, uint64_t cpu)
{
	for (size_t i = 0; i < text->metadata.units.count; i++)
		if (text->sources[i].unit->cpu == cpu)
			return &text->sources[i];
	return NULL;
}

static struct text_queue *selected_queue(struct text *text)
{
	if (text->queue)
		return text->queue;
	for (size_t i = 0; i < text->queues.count; i++)
		if (text->queues.items[i]->owner == text->queue_owner)
			return text->queue = text->queues.items[i];

	const struct text_source *owner = text_find_source(text, text->queue_owner);
	if (!text->per_thread && !owner)
		die("queue %u is not a declared CPU's", text->queue_owner);
	text->queue = allocate(1, sizeof(*text->queue));
	text->queue->owner = text->queue_owner;
	text->queue->index =
		text->per_thread ? text->queues.count : (size_t)(owner - text->sources);
	text->queue->raw = text->raw;
	*list_add(&text->queues) = text->queue;
	return text->queue;
}

/* The selected queue, with its last frame complete. */
static struct text_queue *flushed_queue(struct text *text)
{
	struct text_queue *queue = selected_queue(text);

	frames_flush(&queue->formatter, &queue->trace);
	return queue;
}

void text_queue_packets(struct text *text)
{
	struct text_queue *queue = text->raw ? flushed_queue(text) : selected_queue(text);
	struct bytes *packets = &text->source->encoder.out;

	if (text->raw)
		put_bytes(&queue->trace, packets->data, packets->size);
	else
		frames_put(&queue->formatter, &queue->trace, text->source->trace_id, packets);
	queue->raw = text->raw;
	packets->size = 0;
}

static void run_select(struct text *text, struct statement *statement)
{
	uint64_t cpu = option(statement, "cpu", text->source->unit->cpu);
	bool has_pid = has_option(statement, "pid");

	text->source = text_find_source(text, cpu);
	if (!text->source)
		die("CPU %ju was not declared with 'cpu'", (uintmax_t)cpu);
	text->source->trace_id = option(statement, "id", text->source->trace_id);
	text->pid = option(statement, "pid", text->pid);
	text->tid = option(statement, "tid", has_pid ? text->pid : text->tid);
	text->raw = flag(statement, "raw") || (!flag(statement, "formatted") && text->raw);

	if (text->per_thread && (has_pid || has_option(statement, "tid")))
		text->queue_owner = text->tid;
	if (!text->per_thread && has_option(statement, "cpu"))
		text->queue_owner = cpu;
	text->queue_owner = option(statement, "queue", text->queue_owner);
	text->queue = NULL;
}

static void run_barrier(struct text *text, struct statement *statement)
{
	struct text_queue *queue = selected_queue(text);

	(void)statement;
	frames_barrier(&queue->formatter, &queue->trace);
}

static void run_buffer(struct text *text, struct statement *statement)
{
	put_byte_operands(&flushed_queue(text)->trace, statement);
}

static void run_stale(struct text *text, struct statement *statement)
{
	struct drain drained = text->drained;
	struct bytes copy = { 0 };

	(void)statement;
	if (!drained.queue || drained.start + drained.size > drained.queue->trace.size)
		die("'stale' needs an earlier AUX record, and its bytes");
	put_bytes(&copy, drained.queue->trace.data + drained.start, drained.size);
	put_bytes(&flushed_queue(text)->trace, copy.data, copy.size);
	free(copy.data);
}

static void run_mark(struct text *text, struct statement *statement)
{
	define_variable(text_operand(statement), flushed_queue(text)->trace.size);
}

static void run_cut(struct text *text, struct statement *statement)
{
	struct text_queue *queue = flushed_queue(text);

	(void)statement;
	*list_add(&queue->cuts) = (struct cut){ queue->trace.size, queue->raw };
}

static uint64_t read_aux_flags(struct statement *statement, bool raw, bool snapshot)
{
	uint64_t flags = 0;

	if (flag(statement, "raw") || (!flag(statement, "formatted") && raw))
		flags |= AUX_FLAG_RAW;
	if (flag(statement, "truncated"))
		flags |= PERF_AUX_FLAG_TRUNCATED;
	if (flag(statement, "overwrite") || snapshot)
		flags |= PERF_AUX_FLAG_OVERWRITE;
	if (flag(statement, "partial"))
		flags |= PERF_AUX_FLAG_PARTIAL;
	if (flag(statement, "collision"))
		flags |= PERF_AUX_FLAG_COLLISION;
	return option(statement, "flags", flags);
}

static void run_aux(struct text *text, struct statement *statement)
{
	struct text_queue *queue = flushed_queue(text);
	struct sample sample = text_sample(text, statement, TRACE_EVENT);
	struct cut cut = { queue->trace.size, queue->raw };

	if (queue->cuts_announced < queue->cuts.count)
		cut = queue->cuts.items[queue->cuts_announced++];
	if (!text->per_thread)
		sample.cpu = option(statement, "cpu", queue->owner);
	else if (!has_option(statement, "pid"))
		sample.tid = option(statement, "tid", queue->owner);

	uint64_t start = option(statement, "from", queue->announced);
	uint64_t size = option(statement, "size", cut.end > start ? cut.end - start : 0);
	uint64_t flags = read_aux_flags(statement, cut.raw, text->metadata.snapshot);
	uint64_t offset =
		option(statement, "offset", flags & PERF_AUX_FLAG_OVERWRITE ? start + size : start);
	queue->announced = start + size;
	text->drained = (struct drain){ queue, start, size };
	if (flag(statement, "drop"))
		return;
	record_aux(&text->record, &sample, offset, size, flags);
	recording_write_ring(&text->recording, &text->record);
}

static void run_auxtrace(struct text *text, struct statement *statement)
{
	struct text_queue *queue = flushed_queue(text);
	uint64_t start = option(statement, "from", queue->sent);
	uint64_t size = option(statement, "size", queue->trace.size - start);
	struct auxtrace header = {
		.offset = option(statement, "offset", start),
		.reference = option(statement, "reference", ++text->references),
		.queue = option(statement, "idx", queue->index),
		.tid = option(statement, "tid", text->per_thread ? queue->owner : NO_ID),
		.cpu = option(statement, "cpu", text->per_thread ? NO_ID : queue->owner),
	};

	if (start > queue->trace.size || size > queue->trace.size - start)
		die("the queue holds only %zu bytes", queue->trace.size);
	queue->sent = start + size;
	if (!flag(statement, "drop"))
		recording_write_trace(&text->recording, &header,
				      size ? queue->trace.data + start : NULL, size);
}

static void run_flush(struct text *text, struct statement *statement)
{
	struct text_queue *queue = selected_queue(text);

	run_aux(text, statement);
	while (queue->cuts_announced < queue->cuts.count)
		run_aux(text, &(struct statement){ 0 });
	if (queue->cuts.count && queue->announced < queue->trace.size)
		run_aux(text, &(struct statement){ 0 });
	run_auxtrace(text, &(struct statement){ 0 });
}

void text_flush_queues(struct text *text)
{
	for (size_t i = 0; i < text->queues.count; i++) {
		struct text_queue *queue = text->queue = text->queues.items[i];

		frames_flush(&queue->formatter, &queue->trace);
		if (queue->announced == queue->sent && queue->sent < queue->trace.size)
			run_flush(text, &(struct statement){ 0 });
	}
	text->queue = NULL;
}

const struct command queue_commands[] = {
	{ "select", COMMAND_BODY, run_select }, { "barrier", COMMAND_BODY, run_barrier },
	{ "buffer", COMMAND_BODY, run_buffer }, { "stale", COMMAND_BODY, run_stale },
	{ "mark", COMMAND_BODY, run_mark },	{ "cut", COMMAND_BODY, run_cut },
	{ "aux", COMMAND_BODY, run_aux },	{ "auxtrace", COMMAND_BODY, run_auxtrace },
	{ "flush", COMMAND_BODY, run_flush },	{ 0 },
};
