/* perf's records about processes and their code, in the stream's terms. */
#pragma once

#include "demux/events.h"
#include "stream/record.h"

/*
 * Converts a record whose sample has been taken off. The result points into it, and has the type 0
 * when there is nothing to pass on. Returns false for a damaged record.
 */
bool sideband_convert(const struct perf_record *from, const struct perf_sample_id *sample,
		      struct record *to);
