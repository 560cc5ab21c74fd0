/*
 * Decodes ordered TRACE frames on several threads, and writes their flow in time order.
 *
 * A frame is taken in batches. Each source in a batch is a job, and a long one is cut into several
 * at clean syncs or new chunks. A job that starts at a cut is speculative: it is kept only if the
 * job before it ends in the state that it started from, and is run again otherwise. Where the cuts
 * fall does not depend on the number of threads.
 */
#pragma once

#include "decode/schedule/decode_context.h"

/* Buffers that are kept from batch to batch, all private. A zeroed one is ready. */
struct schedule {
	VEC(struct run_progress) runs;	 /* of the frame */
	VEC(struct source_work) sources; /* by ID */
	VEC(uint16_t) busy;		 /* the sources in the batch */
	VEC(struct decode_job) jobs;
	size_t job_count;
	VEC(struct piece_end) ends; /* of the frame, run after run */
	turn_vec turns;
	uint64_t time;		 /* of the last turn */
	struct time_bounds last; /* of the last piece */
};

void schedule_free(struct schedule *schedule);

/*
 * Gives all the flow of the frame to the writer, and keeps no pointer into it. Fails if the frame
 * is malformed, or if --engine=verify finds a difference.
 */
struct error *schedule_decode(struct schedule *schedule, struct decode_context *context,
			      const struct trace *trace);

/* Ends the chunks that are open, and waits for the writer. Call it last, even after a failure. */
struct error *schedule_finish(struct schedule *schedule, struct decode_context *context);
