#include "stream/timestamp.h"

typedef unsigned __int128 wide;

static uint64_t narrow(wide value)
{
	return value > UINT64_MAX ? UINT64_MAX : (uint64_t)value;
}

static uint64_t divide_up(wide dividend, uint64_t divisor)
{
	return narrow((dividend + divisor - 1) / divisor);
}

uint64_t fit_time(const struct fit_record *line, uint64_t count)
{
	if (count >= line->count)
		return narrow(line->time + ((wide)(count - line->count) * line->period >> 32));
	return subtract_saturating(line->time, divide_up((wide)(line->count - count) * line->period,
							 UINT64_C(1) << 32));
}

static uint64_t fit_count(const struct fit_record *line, uint64_t time)
{
	if (!line->period)
		return line->count;
	if (time >= line->time)
		return add_saturating(line->count,
				      divide_up((wide)(time - line->time) << 32, line->period));
	return subtract_saturating(line->count,
				   narrow(((wide)(line->time - time) << 32) / line->period));
}

uint64_t timestamp_at(const struct catalog *catalog, uint64_t time)
{
	const struct clock_record *clock = &catalog->clock;
	const struct fit_record *lines = catalog->fits.items;

	if (catalog->timebase.timebase != TIMEBASE_PERF)
		return catalog->timebase.timebase == TIMEBASE_TRACE ? time : 0;
	if (catalog->fits.count)
		return fit_count(&lines[PARTITION_POINT(i, catalog->fits.count - 1,
							lines[i + 1].time <= time)],
				 time);
	if (!clock_can_convert(clock))
		return 0;

	uint64_t count = divide_up((wide)(time - clock->zero) << clock->shift, clock->multiplier);

	return clock->mask ? count & clock->mask : count;
}
