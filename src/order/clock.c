#include "order/clock.h"

void clock_choose(struct clock *clock, enum clock_choice choice,
		  const struct source_record *sources, size_t count)
{
	bool timestamps = false, all_virtual = true;

	for (size_t i = 0; i < count; i++) {
		if (source_traces_instructions(&sources[i]) && source_has_timestamps(&sources[i])) {
			timestamps = true;
			all_virtual &= sources[i].virtual_time != 0;
		}
	}
	if (!timestamps) {
		clock->timebase.timebase = clock->timed ? TIMEBASE_AUX : TIMEBASE_NONE;
		return;
	}

	bool converts = clock_can_convert(&clock->conversion) &&
			(choice == CONVERT_AUTO ? all_virtual : choice == CONVERT_ALWAYS);

	if (choice == CONVERT_ALWAYS && !converts)
		warn_user("the recording has no TIME_CONV record; times are the trace's own count");
	clock->fitting = !converts && choice == CONVERT_AUTO && clock->timed;
	clock->timebase = (struct timebase_record){
		.timebase = converts || clock->fitting ? TIMEBASE_PERF : TIMEBASE_TRACE,
		.dates_sideband = (converts || clock->fitting) && clock->timed,
		.fitted = clock->fitting,
	};
}

void clock_update(struct clock *clock)
{
	const struct clock_record *conversion = &clock->conversion;

	if (!clock_can_convert(conversion))
		clock_fit_update(&clock->fit, 0);
	else if (!clock->fit.lines.count && clock_fit_matches(&clock->fit, conversion))
		clock->fitting = false;
	else
		clock_fit_update(&clock->fit, (double)conversion->multiplier /
						      (double)(UINT64_C(1) << conversion->shift));
}

uint64_t clock_unwrap(struct clock *clock, uint64_t timestamp)
{
	const uint64_t period = UINT64_C(1) << 48;

	if (!clock->first_count)
		clock->first_count = timestamp;
	if (timestamp > clock->first_count + period / 2)
		return 0; /* from before the wrap that the first one followed */
	return timestamp + period / 2 < clock->first_count ? timestamp + period : timestamp;
}
