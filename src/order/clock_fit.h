/*
 * Fits the trace units' count to perf's clock, where the metadata does not say how they relate.
 *
 * Perf's time is a straight line of the count, and the recording bounds that line: a timestamp was
 * taken before its AUX record, after its thread was switched in, and so on. Two oscillators drift,
 * so the result is a sequence of lines, each from the bounds of the last few seconds. It never
 * decreases, and a line that has been given out never changes.
 */
#pragma once

#include "stream/record.h"

/* The trace reached `count` no earlier than `time` or, for an upper bound, no later. */
struct clock_bound {
	uint64_t count, time;
	bool upper;
};

/* A zeroed one is empty. */
struct clock_fit {
	VEC(struct fit_record) lines; /* ascending */
	size_t new_bounds;	      /* since the last update */

	/* private */
	VEC(struct clock_bound) bounds;
	uint64_t covered; /* the highest count that the lines have been fitted to */
};

void clock_fit_free(struct clock_fit *fit);

/* Bounds come roughly in the order of their time. A few may be wrong. */
void clock_fit_add(struct clock_fit *fit, struct clock_bound bound);

/*
 * Whether the bounds show that the trace counts the very counter that `conversion` is for, as it
 * does on many systems that cannot say so.
 */
bool clock_fit_matches(const struct clock_fit *fit, const struct clock_record *conversion);

/*
 * Appends up to two lines if the new bounds need them. `period` is the likeliest length of a tick
 * in nanoseconds, which is taken if the bounds allow it; or 0.
 */
void clock_fit_update(struct clock_fit *fit, double period);

/* UINT64_MAX while there is no line. `line` is the caller's cache of a line's index; start at 0. */
uint64_t clock_fit_time(const struct clock_fit *fit, uint64_t count, size_t *line);
