/* What perf learned of the hardware: each CPU's trace unit, and the counter behind its clock. */
#pragma once

#include "base/vec.h"
#include "stream/record.h"

struct etm_metadata {
	uint32_t pmu;
	bool snapshot;
	bool has_hw_ids; /* the perf that wrote it expects the kernel to announce trace IDs */
	VEC(struct source_record) units;
};

/*
 * From AUXTRACE_INFO. Fails, naming it, for trace that is not CoreSight. The caller frees `units`.
 */
struct error *metadata_parse(struct bytes body, struct etm_metadata *metadata);

/* From TIME_CONV. Leaves `clock` alone if the record is damaged, or its conversion unusable. */
void metadata_parse_clock(struct bytes body, struct clock_record *clock);
