/* How timestamps become the times of pieces. Fill in the first three members, then choose. */
#pragma once

#include "etm/config.h"

/* In nanoseconds: how far converted timestamps may be from the times of perf's records. */
#define CLOCK_SKEW 100000

enum clock_choice {
	CONVERT_AUTO, /* convert timestamps if the metadata says that they are perf's counter */
	CONVERT_ALWAYS,
	CONVERT_NEVER,
};

struct clock {
	bool timed; /* records have times on perf's clock */
	bool has_conversion;
	struct clock_record conversion;
	struct timebase_record timebase; /* set by clock_choose() */

	/* private */
	bool has_first_count;
	uint64_t first_count;
};

/* Sets `timebase`. Warns if `choice` cannot be followed. */
void clock_choose(struct clock *clock, enum clock_choice choice,
		  const struct source_record *sources, size_t count);

static inline bool clock_uses_timestamps(const struct clock *clock)
{
	return clock->timebase.timebase >= TIMEBASE_TRACE;
}

/* The full count behind a timestamp of 48 bits: the one nearest to the first that was seen. */
uint64_t clock_unwrap(struct clock *clock, uint64_t timestamp);

/* The formula of perf_event_mmap_page, in linux/perf_event.h. */
static inline uint64_t clock_convert(const struct clock_record *conversion, uint64_t count)
{
	if (conversion->mask)
		count = conversion->cycles + ((count - conversion->cycles) & conversion->mask);

	uint64_t whole = count >> conversion->shift, part = count - (whole << conversion->shift);

	return conversion->zero + whole * conversion->multiplier +
	       (part * conversion->multiplier >> conversion->shift);
}
