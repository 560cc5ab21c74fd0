/* The ordered TRACE frame being put together: each lane's bytes in a run, and the schedule. */
#pragma once

#include "order/lane.h"

/* Enough to keep several decoding threads busy, and little enough to stay in their caches. */
#define BATCH_BYTES (512 * KIB)

struct batch {
	struct trace_header header; /* the user sets `settled` */

	/* private */
	uint32_t serial;
	size_t size;
	VEC(struct run) runs;
	VEC(byte_vec) bytes; /* by run; kept for the next frames */
	VEC(struct piece) pieces;
};

static inline bool batch_is_empty(const struct batch *batch)
{
	return !batch->pieces.count;
}

static inline bool batch_has_room(const struct batch *batch, uint64_t time)
{
	return batch->size < BATCH_BYTES && batch->runs.count < TRACE_MAX_RUNS &&
	       (batch_is_empty(batch) || time - batch->header.time <= UINT32_MAX);
}

/* Adds the lane's piece, at a time that is not before the last one's. */
void batch_add(struct batch *batch, struct lane *lane, uint64_t time);
void batch_flush(struct batch *batch, struct output *out);
void batch_free(struct batch *batch);
