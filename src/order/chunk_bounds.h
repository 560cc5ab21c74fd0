/*
 * The record time that a chunk began after. An AUX record empties a sink, so a chunk began after
 * the previous record of its source, of its sink and of its queue.
 */
#pragma once

#include "base/table.h"
#include "stream/record.h"

struct chunk_bounds {
	struct table aux_times;
};

void chunk_bounds_init(struct chunk_bounds *bounds);
void chunk_bounds_free(struct chunk_bounds *bounds);

/* Takes each run, in the order of `time`, its AUX record's. Returns the bound of its chunk. */
uint64_t chunk_bounds_add(struct chunk_bounds *bounds, const struct source_record *source,
			  int32_t queue, uint64_t time, bool has_bytes);

/* The bound of every chunk of the source that is still to be added. */
uint64_t chunk_bounds_next(const struct chunk_bounds *bounds, const struct source_record *source);
