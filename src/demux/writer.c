#include "demux/writer.h"

#include "stream/reader.h"

/* A run of this size fills a frame well enough alone, and is not copied to gather it. */
#define LARGE_RUN (4 * KIB)
#define BATCH_BYTES (64 * KIB)
#define BATCH_RUNS 1024

void run_writer_start(struct run_writer *writer, const struct recording_record *recording)
{
	stream_write_header(writer->out, STAGE_DEMUX);
	RECORD_WRITE(writer->out, FRAME_RECORDING, recording, *recording);
	vec_reserve(&writer->bytes, BATCH_BYTES);
	writer->started = true;
}

void run_writer_flush(struct run_writer *writer)
{
	struct trace_header header = { .run_count = (uint32_t)writer->runs.count };
	struct bytes parts[BATCH_RUNS];
	const uint8_t *next = writer->bytes.items;

	if (!header.run_count)
		return;
	for (size_t i = 0; i < header.run_count; i++) {
		parts[i] = (struct bytes){ next, writer->runs.items[i].size };
		next += parts[i].size;
	}
	trace_write(writer->out, &header, writer->runs.items, NULL, parts);
	writer->runs.count = writer->bytes.count = 0;
}

static bool continues_last_run(const struct run_writer *writer, const struct run *run)
{
	const struct run *last = writer->runs.count ? vec_last(&writer->runs) : NULL;

	return last && last->chunk == run->chunk && last->source == run->source &&
	       last->offset + last->size == run->offset && !(run->flags & RUN_FIRST);
}

void run_writer_add(struct run_writer *writer, struct run run, struct bytes bytes)
{
	run.size = (uint32_t)bytes.size;
	if (bytes.size >= LARGE_RUN) {
		run_writer_flush(writer);
		trace_write(writer->out, &(struct trace_header){ .run_count = 1 }, &run, NULL,
			    &bytes);
		return;
	}
	if (continues_last_run(writer, &run))
		vec_last(&writer->runs)->size += run.size;
	else
		vec_push(&writer->runs, run);
	vec_append(&writer->bytes, bytes.data, bytes.size);
	if (writer->runs.count == BATCH_RUNS || writer->bytes.count >= BATCH_BYTES)
		run_writer_flush(writer);
}

void run_writer_round(struct run_writer *writer, uint64_t time)
{
	if (time <= writer->last_round)
		return;
	run_writer_flush(writer);
	RECORD_WRITE(writer->out, FRAME_ROUND, round, { time });
	writer->last_round = time;
}

void run_writer_finish(struct run_writer *writer, enum status status)
{
	run_writer_flush(writer);
	if (writer->started)
		stream_write_end(writer->out, status);
	else
		stream_write_failure(writer->out, status);
	vec_free(&writer->runs);
	vec_free(&writer->bytes);
}
