/*
 * Merges the inputs' pieces and the sideband by time, and writes them as ordered TRACE frames and
 * records. It borrows the inputs, which must outlive it. A function here fails if the spill or the
 * output does.
 */
#pragma once

#include "order/merge_input.h"

/* An input's next piece: its time, its rank and the input's leaf, from the highest bits down. */
typedef unsigned __int128 merge_key;

#define MERGE_MAX_INPUTS (1 << 15)

struct merged_frame {
	struct trace_header header;
	VEC(struct run) runs;
	VEC(struct run_bytes) run_bytes;
	VEC(struct piece) pieces;
};

struct merge {
	struct output *out;
	bool inputs_share_sources; /* set by the caller: a source may have several inputs */
	uint64_t late;		   /* pieces that came after their time had passed */

	/* private */
	const struct clock *clock;
	VEC(struct merge_input *) inputs; /* the leaves of the tree */
	VEC(merge_key) tree;
	size_t active; /* inputs that have a piece */
	struct spill_sorter sideband;
	byte_vec record;
	uint64_t record_due; /* the next record goes ahead of a piece that lasts until then */
	uint64_t time;	     /* of the last piece */
	uint64_t floor;
	uint64_t error; /* of the last FIT record written */

	/* The frame being filled, and the last one, which the output's thread may be writing. */
	struct merged_frame frame, written;
	uint32_t serial;
	size_t size, room; /* in bytes of trace */
};

void merge_init(struct merge *merge, struct output *out, struct spill *spill,
		const struct clock *clock);
void merge_free(struct merge *merge);

/*
 * How far a record goes ahead of its time. Clocks differ a little; and without times, a record from
 * another CPU's ring can come a round after the trace that needs it.
 */
static inline uint64_t merge_lead(const struct clock *clock)
{
	return clock->timed ? CLOCK_SKEW : 2 * TICKS_PER_ROUND;
}

/* Holds a copy of a sideband or FIT frame until its time. */
struct error *merge_add_record(struct merge *merge, const struct frame *frame, uint64_t time);

/* Enters an input that had run out of pieces, after runs have been added to it. */
struct error *merge_resume(struct merge *merge, struct merge_input *input);

/*
 * Releases pieces in order, with the sideband that goes before them, until every chunk that ended
 * by `frontier` is out. No chunk still to come began before `floor`. Both are record times.
 */
struct error *merge_release(struct merge *merge, uint64_t frontier, uint64_t floor);

/* Writes the pieces that were released, but that wait for more to fill a frame. */
void merge_flush(struct merge *merge);
