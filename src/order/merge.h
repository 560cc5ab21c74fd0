/* Merges the lanes' pieces and the sideband into the output. */
#pragma once

#include "order/batch.h"

struct contender {
	uint64_t time, before;
	struct lane *lane;
};

struct held_record {
	uint64_t time, arrival;
	struct stored stored;
};

/* Set the first three members and leave the rest zero. */
struct merge {
	struct output *out;
	struct store *store;
	const struct clock *clock;
	uint64_t late; /* pieces whose time had passed */

	/* private */
	VEC(struct contender) lanes; /* both are heaps */
	VEC(struct held_record) sideband;
	uint64_t arrivals;
	uint64_t time; /* of the last piece */
	uint64_t settled;
	struct batch batch;
};

/*
 * How far a record goes ahead of its time. Clocks differ a little; and without times, a record from
 * another CPU's ring can come a round after the trace that needs it.
 */
static inline uint64_t merge_lead(const struct clock *clock)
{
	return clock->timed ? 100000 : 2 * TICKS_PER_ROUND;
}

struct error *merge_add_record(struct merge *merge, const struct frame *frame, uint64_t time);

/* To be called when runs have been added to a lane. */
struct error *merge_wake(struct merge *merge, struct lane *lane);

/*
 * Writes every piece that ran before the end of a chunk that ended by `frontier`, and the sideband
 * that goes before them. No chunk still to come began before `floor`. Both are record times.
 */
struct error *merge_release(struct merge *merge, uint64_t frontier, uint64_t floor);
void merge_free(struct merge *merge);
