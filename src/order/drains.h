/*
 * What AUX records say about time. Each one drains a sink, so a chunk began after the previous
 * record of its source, its sink and its queue; and so will every chunk still to come.
 */
#pragma once

#include "base/table.h"
#include "stream/record.h"

struct drains {
	struct table times;
};

void drains_init(struct drains *drains);
void drains_free(struct drains *drains);

/* Takes runs in time order, and returns the time that this one's chunk began after. */
uint64_t drains_add(struct drains *drains, const struct source_record *source, int32_t queue,
		    uint64_t time, bool has_bytes);

/* The time that the source's next chunk will begin after. */
uint64_t drains_of_source(const struct drains *drains, const struct source_record *source);
