/* Writes the demultiplexed stream: gathers small runs into frames, and keeps ROUND's promise. */
#pragma once

#include "stream/trace.h"

/* Starts zeroed but for `out`, where records may be written directly once it has `started`. */
struct run_writer {
	struct output *out;
	bool started;

	/* private */
	uint64_t last_round;
	VEC(struct run) runs;
	byte_vec bytes;
};

/* Writes the stream's header. Comes before all else but run_writer_finish(). */
void run_writer_start(struct run_writer *writer, const struct recording_record *recording);

/* The time, or else the earliest that no ROUND has ruled out. */
static inline uint64_t run_writer_allowed_time(const struct run_writer *writer, uint64_t time)
{
	return MAX(time, writer->last_round + 1);
}

/* Sets the run's size. The bytes are not needed after the call. */
void run_writer_add(struct run_writer *writer, struct run run, struct bytes bytes);

/* Writes the runs that were gathered. Call it before waiting for input. */
void run_writer_flush(struct run_writer *writer);

/* Writes a ROUND, unless the time has not advanced. */
void run_writer_round(struct run_writer *writer, uint64_t time);

/* Closes the stream, started or not, and frees the writer. */
void run_writer_finish(struct run_writer *writer, enum status status);
