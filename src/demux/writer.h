/* Writes the demultiplexed stream: gathers small runs into frames, and keeps ROUND's promise. */
#pragma once

#include "stream/trace.h"

/* Starts zeroed but for `out`. */
struct writer {
	struct output *out;
	bool started;
	uint64_t promised; /* the last ROUND's time */

	/* private */
	VEC(struct run) runs;
	byte_vec bytes;
};

void writer_start(struct writer *writer, const struct recording_record *recording);

/* The time, or the earliest that no ROUND has ruled out. */
static inline uint64_t writer_allowed_time(const struct writer *writer, uint64_t time)
{
	return MAX(time, writer->promised + 1);
}

/* Sets the run's size. */
void writer_run(struct writer *writer, struct run run, struct bytes bytes);

/* Writes the runs that were gathered. Call it before waiting for input. */
void writer_flush(struct writer *writer);

/* Writes nothing unless the time has advanced. */
void writer_round(struct writer *writer, uint64_t time);

/* Closes the stream, started or not, and frees the writer. */
void writer_finish(struct writer *writer, enum status status);
