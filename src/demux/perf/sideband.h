/* perf's records about processes and their code, in the stream's terms. */
#pragma once

#include "demux/perf/bpf.h"
#include "perf/format.h"
#include "stream/record.h"

/* As a record's type, which no real one has: an entry of a file's build-ID table. */
#define BUILD_ID_ENTRY 0

struct sideband {
	struct bpf_code bpf; /* the caller adds to it */

	/* private */
	struct table build_ids; /* of files, by identity and path */
	char *announced_path;	/* if the last record was a BUILD_ID */
	struct stored_build_id {
		uint8_t size, bytes[PERF_BUILD_ID_SIZE];
	} announced;
};

void sideband_init(struct sideband *sideband);
void sideband_free(struct sideband *sideband);

bool sideband_converts(uint32_t type);

/*
 * Converts such a record, whose sample ID has been taken off. The result lasts until the record
 * goes or the next call, and has the type 0 when there is nothing to pass on. Returns false for a
 * damaged record.
 */
bool sideband_convert(struct sideband *sideband, const struct perf_record *from,
		      const struct perf_sample_id *sample, struct record *to);
