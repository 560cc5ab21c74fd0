/* Consecutive pieces of a TRACE frame, which are decoded together. */
#pragma once

#include "decode/workshop.h"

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
	struct moment moment;
};

/* To be called for each piece in turn. */
static inline struct portion batch_portion(const struct batch *batch, uint32_t index)
{
	const struct piece *piece = &batch->trace->pieces[index];
	struct run_progress *run = &batch->runs[piece->run];
	uint32_t start = run->taken;

	run->taken += (uint32_t)piece_size(piece);
	return (struct portion){
		.run = &batch->trace->runs[piece->run],
		.bytes = run->bytes,
		.start = start,
		.end = run->taken,
		.opens = index == run->first_piece,
		.closes = index == run->last_piece,
		.pauses = piece->size & PIECE_PAUSES,
	};
}

static inline uint64_t batch_time(const struct batch *batch, uint32_t index)
{
	return add_saturating(batch->trace->header.time, batch->trace->pieces[index].time);
}
