#include "stream/flow_frame.h"

#include "base/cursor.h"

#define FIRST_STEP 2 /* block 1, untaken */

/* These two are written so that the compiler uses vectors. */
static bool narrow_steps_are_below(const uint16_t *steps, size_t count, size_t end)
{
	uint16_t known = (uint16_t)(MIN(end, UINT16_MAX + 1) - FIRST_STEP), stray = 0;

	for (size_t i = 0; i < count; i++)
		stray |= (uint16_t)(steps[i] - FIRST_STEP) >= known;
	return !stray;
}

static bool wide_steps_are_below(const uint32_t *steps, size_t count, size_t end)
{
	uint32_t known = (uint32_t)(end - FIRST_STEP), stray = 0;

	for (size_t i = 0; i < count; i++)
		stray |= steps[i] - FIRST_STEP >= known;
	return !stray;
}

static bool steps_are_sound(const struct flow_frame *flow, const struct catalog *catalog)
{
	size_t count = flow->header.step_count, end = 2 * catalog->blocks.count;

	if (flow->header.step_size == sizeof(uint16_t))
		return narrow_steps_are_below(flow->steps, count, end);
	return flow->header.step_size == sizeof(uint32_t) &&
	       wide_steps_are_below(flow->steps, count, end);
}

static bool event_is_sound(const struct mark *mark, const struct catalog *catalog)
{
	switch (mark->kind) {
	case MARK_CONTEXT:
		return (uint32_t)mark->value < catalog->tasks.count;
	case MARK_EXCEPTION:
		return mark->value < catalog->blocks.count && mark->detail <= EXCEPTION_FAULT;
	case MARK_GAP:
		return mark->value < catalog->blocks.count && mark->detail < GAP_COUNT;
	case MARK_TRANSACTION:
		return mark->detail <= TRANSACTION_FAIL;
	default:
		return true;
	}
}

static bool marks_are_sound(const struct flow_frame *flow, const struct catalog *catalog)
{
	const struct mark *end = flow->marks + flow->header.mark_count;
	uint64_t steps = 0;

	for (const struct mark *mark = flow->marks; mark < end; mark++) {
		if (mark->source >= MAX_SOURCES ||
		    (unlikely(mark_is_event(mark)) && !event_is_sound(mark, catalog)))
			return false;
		steps += mark->steps;
	}
	return steps <= flow->header.step_count;
}

struct error *flow_frame_parse(const struct frame *frame, const struct catalog *catalog,
			       struct flow_frame *flow)
{
	struct cursor cursor = cursor_over(frame->payload.data, frame->payload.size);
	const struct flow_header *header = cursor_take(&cursor, sizeof(*header));

	if (!header)
		return error_new("a flow frame has no header");
	flow->header = *header;
	flow->marks = cursor_take(&cursor, (uint64_t)header->mark_count * sizeof(struct mark));
	flow->steps = cursor_take(&cursor, (uint64_t)header->step_count * header->step_size);
	if (cursor.overrun || !steps_are_sound(flow, catalog))
		return error_new("bad steps in a flow frame");
	return marks_are_sound(flow, catalog) ? NULL : error_new("bad mark in a flow frame");
}
