/* The ordered TRACE frame being put together: each lane's bytes in a run, and the schedule. */
#pragma once

#include "order/lane.h"

/* Enough to keep several decoding threads busy, and little enough to stay in their caches. */
#define BATCH_BYTES (512 * KIB)
#define BATCH_PIECES 65536

/* Dense timestamps make most pieces tiny, so their bytes stay in the lane until many can be copied.
 */
struct batch_run {
	byte_vec bytes;
	struct lane *lane;
};

struct batch {
	struct trace_header header;

	/* private */
	uint32_t serial;
	size_t size;
	VEC(struct run) runs;
	VEC(struct batch_run) contents; /* by run; kept for the next frames */
	VEC(struct piece) pieces;
};

/* False too when it has not been started. */
static inline bool batch_has_room(const struct batch *batch, uint64_t time)
{
	return batch->size < BATCH_BYTES && batch->pieces.count - 1 < BATCH_PIECES - 1 &&
	       batch->runs.count < TRACE_MAX_RUNS && time - batch->header.time <= UINT32_MAX;
}

/* Starts an empty batch. */
void batch_start(struct batch *batch, uint64_t time, uint64_t settled);
void batch_open_run(struct batch *batch, struct lane *lane);

#define MAX_SPAN (PIECE_BORROWED - 2)

static inline uint32_t span_of(const struct dated_piece *piece, uint64_t time)
{
	uint64_t span = subtract_saturating(piece->until, time);

	if (unlikely(piece->from < piece->time))
		return PIECE_BORROWED | (uint32_t)MIN(time - piece->from, MAX_SPAN);
	return piece->until == UNTIL_CHUNK_ENDS || span > MAX_SPAN ? PIECE_OPEN : (uint32_t)span;
}

/* Adds the lane's piece, at a time that is not before the last one's. */
static inline void batch_add(struct batch *batch, struct lane *lane, uint64_t time)
{
	const struct dated_piece piece = *lane->piece;

	if (unlikely(piece.first || lane->batch_serial != batch->serial))
		batch_open_run(batch, lane);
	if (unlikely(piece.last))
		batch->runs.items[lane->batch_run].flags |= RUN_LAST;

	batch->pieces.items[batch->pieces.count++] =
		(struct piece){ .run = (uint16_t)lane->batch_run,
				.size = piece.size,
				.time = (uint32_t)(time - batch->header.time),
				.span = span_of(&piece, time) };
	batch->size += piece.size & PIECE_MAX_SIZE;
}

/* Copies the bytes of the pieces that the lane has passed. Call it before the lane is refilled. */
void batch_collect(struct batch *batch, struct lane *lane);
void batch_flush(struct batch *batch, struct output *out);
void batch_free(struct batch *batch);
