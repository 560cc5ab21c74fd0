#include "order/clock.h"

void clock_choose(struct clock *clock, enum clock_choice choice,
		  const struct source_record *sources, size_t count)
{
	bool timestamps = false, all_virtual = true;

	for (const struct source_record *source = sources; source && source < sources + count;
	     source++) {
		if (source_traces_instructions(source) && source_has_timestamps(source)) {
			timestamps = true;
			all_virtual &= source->virtual_time != 0;
		}
	}

	bool convertible = clock->has_conversion && clock->conversion.multiplier &&
			   clock->conversion.shift < 64;
	bool converts =
		convertible && (choice == CONVERT_AUTO ? all_virtual : choice == CONVERT_ALWAYS);

	if (timestamps && choice == CONVERT_ALWAYS && !convertible)
		warn_user("the recording has no TIME_CONV record; times are the trace's own count");
	if (timestamps)
		clock->timebase.timebase = converts ? TIMEBASE_PERF : TIMEBASE_TRACE;
	else
		clock->timebase.timebase = clock->timed ? TIMEBASE_AUX : TIMEBASE_NONE;
	clock->timebase.dates_sideband = timestamps && converts && clock->timed;
}

uint64_t clock_unwrap(struct clock *clock, uint64_t timestamp)
{
	const uint64_t period = UINT64_C(1) << 48;

	if (!clock->has_first_count)
		clock->first_count = timestamp;
	clock->has_first_count = true;
	if (timestamp > clock->first_count + period / 2)
		return 0; /* from before the wrap that the first one followed */
	return timestamp + period / 2 < clock->first_count ? timestamp + period : timestamp;
}
