/* perf's records about processes and their code, in the stream's terms. */
#pragma once

#include "perf/format.h"
#include "stream/record.h"

bool sideband_converts(uint32_t type);

/*
 * Converts such a record, whose sample ID has been taken off. The result points into it, and has
 * the type 0 when there is nothing to pass on. Returns false for a damaged record.
 */
bool sideband_convert(const struct perf_record *from, const struct perf_sample_id *sample,
		      struct record *to);
