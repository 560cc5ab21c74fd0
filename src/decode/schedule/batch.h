/* Consecutive pieces of a TRACE frame, which are decoded together. */
#pragma once

#include "decode/schedule/decode_context.h"

/* How far a frame's run has got. */
struct run_progress {
	struct source *source;
	const uint8_t *bytes;
	uint32_t taken;
	uint32_t first_piece, last_piece;
};

struct batch {
	const struct trace *trace;
	struct run_progress *runs;
	uint32_t first, end; /* pieces */
	size_t size;	     /* of their bytes */
	struct time_bounds bounds;
};

/* A portion with no pieces, to which the one at the index can be added. */
static inline struct portion batch_portion(const struct batch *batch, uint32_t index)
{
	uint16_t number = batch->trace->pieces[index].run;
	const struct run_progress *run = &batch->runs[number];

	return (struct portion){ .run = &batch->trace->runs[number],
				 .bytes = run->bytes,
				 .start = run->taken,
				 .end = run->taken,
				 .opens = index == run->first_piece };
}

/* To be called for each piece in turn. Returns its stop's end. */
static inline uint32_t batch_add_piece(const struct batch *batch, uint32_t index,
				       struct portion *portion)
{
	const struct piece *piece = &batch->trace->pieces[index];
	struct run_progress *run = &batch->runs[piece->run];

	portion->end = run->taken += (uint32_t)piece_size(piece);
	portion->piece_count++;
	if (unlikely(index == run->last_piece))
		portion->closes = true;
	if (unlikely(piece->size & PIECE_PAUSES))
		portion->pauses = true;
	return (uint32_t)portion->run->offset + portion->end;
}

static inline uint16_t batch_source(const struct batch *batch, uint32_t index)
{
	return batch->trace->runs[batch->trace->pieces[index].run].source;
}

static inline uint64_t batch_time(const struct batch *batch, uint32_t index)
{
	return add_saturating(batch->trace->header.time, batch->trace->pieces[index].time);
}
