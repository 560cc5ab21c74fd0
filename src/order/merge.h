/* Merges the lanes' pieces and the sideband into the output. */
#pragma once

#include "order/batch.h"
#include "order/sorter.h"

struct contender {
	uint64_t time, rank;
	struct lane *lane;
};

struct merge {
	struct output *out;
	bool lanes_share_sources; /* set by the user */
	uint64_t late;		  /* pieces whose time had passed */

	/* private */
	const struct clock *clock;
	VEC(struct contender) lanes; /* a heap */
	struct sorter sideband;
	byte_vec record;
	uint64_t record_due; /* the next record goes ahead of a piece that lasts until then */
	uint64_t time;	     /* of the last piece */
	uint64_t settled;
	struct batch batch;
};

void merge_init(struct merge *merge, struct output *out, struct store *store,
		const struct clock *clock);

/*
 * How far a record goes ahead of its time. Clocks differ a little; and without times, a record from
 * another CPU's ring can come a round after the trace that needs it.
 */
static inline uint64_t merge_lead(const struct clock *clock)
{
	return clock->timed ? CLOCK_SKEW : 2 * TICKS_PER_ROUND;
}

struct error *merge_add_record(struct merge *merge, const struct frame *frame, uint64_t time);

/* To be called when runs have been added to a lane. */
struct error *merge_wake(struct merge *merge, struct lane *lane);

/*
 * Releases every piece that ran before the end of a chunk that ended by `frontier`, and the
 * sideband that goes before them. No chunk still to come began before `floor`. Both are record
 * times.
 */
struct error *merge_release(struct merge *merge, uint64_t frontier, uint64_t floor);

/* Writes the pieces that were released, but that wait for more to fill a frame. */
void merge_flush(struct merge *merge);
void merge_free(struct merge *merge);
