/*
 * What the reader of a perf.data has been told of threads and their mappings. It is told as flow
 * first uses each, and not when the recording's own records came: only the flow is exact at an
 * exec.
 */
#pragma once

#include "base/table.h"
#include "inject/perf_file.h"
#include "stream/flow_reader.h"

struct mirror {
	struct perf_file *file;
	const struct flow_reader *reader;

	/* private */
	struct table threads, processes;
	VEC(bool) identified;		/* by image: its build ID has been written */
	struct mirror_process *process; /* of the last call, or NULL */
	int32_t tid;
	uint32_t task, region;
};

void mirror_init(struct mirror *mirror, struct perf_file *file, const struct flow_reader *reader);
void mirror_free(struct mirror *mirror);

/* Writes whatever a sample of the track's thread in this region needs before it. */
void mirror_update(struct mirror *mirror, const struct track *track, uint32_t region);

/* A task or region ID may have changed its meaning. */
static inline void mirror_doubt(struct mirror *mirror)
{
	mirror->process = NULL;
}
