/*
 * How timestamps become the times of pieces. Set `timed` and `conversion`, leave the rest zero, and
 * call clock_choose() once the sources are known.
 */
#pragma once

#include "etm/config.h"
#include "order/clock_fit.h"
#include "stream/timestamp.h"

/* In nanoseconds: how far converted timestamps may be from the times of perf's records. */
#define CLOCK_SKEW 100000

enum clock_choice {
	CONVERT_AUTO,	/* by TIME_CONV if the metadata says so, and otherwise by a fit */
	CONVERT_ALWAYS, /* by TIME_CONV */
	CONVERT_NEVER,
};

struct clock {
	bool timed; /* records have times on perf's clock */
	struct clock_record conversion;

	struct timebase_record timebase;
	bool fitting; /* timestamps go through `fit`, which needs bounds and clock_update() */
	struct clock_fit fit;

	/* private */
	uint64_t first_count;
};

/* Sets `timebase` and `fitting`. Warns if `choice` cannot be followed. */
void clock_choose(struct clock *clock, enum clock_choice choice,
		  const struct source_record *sources, size_t count);

/* Fits the bounds so far. The fitting ends if the first ones show that TIME_CONV holds. */
void clock_update(struct clock *clock);

static inline bool clock_uses_timestamps(const struct clock *clock)
{
	return clock->timebase.timebase >= TIMEBASE_TRACE;
}

/*
 * The full count behind a timestamp of 48 bits: the one nearest to the first that was seen; or 0.
 */
uint64_t clock_unwrap(struct clock *clock, uint64_t timestamp);

/* Whether timestamps go through `conversion`. */
static inline bool clock_converts(const struct clock *clock)
{
	return !clock->fitting && clock->timebase.timebase == TIMEBASE_PERF;
}

/* `line` is as for clock_fit_time(). */
static inline uint64_t clock_time(const struct clock *clock, uint64_t count, size_t *line)
{
	if (clock->fitting)
		return clock_fit_time(&clock->fit, count, line);
	return clock->timebase.timebase == TIMEBASE_PERF
		       ? timestamp_convert(&clock->conversion, count)
		       : count;
}
