/* The AUXTRACE_INFO record: each CPU's trace unit, as perf read it from sysfs. */
#pragma once

#include "base/vec.h"
#include "stream/record.h"

struct metadata {
	uint64_t version;
	uint32_t pmu;
	bool snapshot;
	VEC(struct source_record) units;
};

/* Fails, naming it, for trace that is not CoreSight. The caller frees `units`. */
struct error *metadata_parse(struct bytes body, struct metadata *metadata);

static inline bool metadata_promises_ids(const struct metadata *metadata)
{
	return metadata->version >= 2;
}
