/* A FLOW frame, checked and read in place. Most readers want flow_reader.h. */
#pragma once

#include "stream/catalog.h"

struct flow_frame {
	struct flow_header header;
	const struct mark *marks;
	const void *steps; /* of the header's size */
};

/* Checks that the marks have their steps, and that the catalog has all that either refers to. */
struct error *flow_frame_parse(const struct frame *frame, const struct catalog *catalog,
			       struct flow_frame *flow);

/* Give a constant size, and a loop over this is made for that size alone. */
static inline uint32_t step_load(const void *steps, size_t step_size, size_t index)
{
	const uint8_t *from = (const uint8_t *)steps + index * step_size;

	return step_size == sizeof(uint16_t) ? load16(from) : load32(from);
}

/* Most marks only carry steps or time. */
static inline bool mark_is_event(const struct mark *mark)
{
	return mark->kind > MARK_TIME && mark->kind < MARK_KIND_COUNT;
}
