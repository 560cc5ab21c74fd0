/* Between the trace units' count and the times of pieces and flow. */
#pragma once

#include "stream/catalog.h"

/* A period of one nanosecond, in a FIT record. */
#define FIT_ONE 0x1p32

/* The formula of perf_event_mmap_page, in linux/perf_event.h. The shift is less than 64. */
static inline uint64_t timestamp_convert(const struct clock_record *clock, uint64_t count)
{
	if (clock->mask)
		count = clock->cycles + ((count - clock->cycles) & clock->mask);
	return clock->zero +
	       (uint64_t)((unsigned __int128)count * clock->multiplier >> clock->shift);
}

static inline bool clock_can_convert(const struct clock_record *clock)
{
	return clock->multiplier && clock->shift < 64;
}

/* The time of a count on that line, which runs on in both directions. Saturates. */
uint64_t fit_time(const struct fit_record *line, uint64_t count);

/*
 * The count that a time in the stream stands for; 0 if the trace has no timestamps. For a time that
 * came from a timestamp it is that timestamp, unless the counter runs faster than 1 GHz: then it is
 * the first of that nanosecond.
 */
uint64_t timestamp_at(const struct catalog *catalog, uint64_t time);
