/* The perf.data container, written in file form, pipe form or both at once. */
#pragma once

#include "records.h"

enum feature {
	FEATURE_BUILD_ID = 2,
	FEATURE_HOSTNAME = 3,
	FEATURE_OSRELEASE = 4,
	FEATURE_ARCH = 6,
	FEATURE_NRCPUS = 7,
	FEATURE_PMU_MAPPINGS = 16,
	FEATURE_AUXTRACE = 18,
	FEATURE_BPF_PROG_INFO = 25,
	FEATURE_COMPRESSED = 27,
	FEATURE_META_INFO = 129, /* this and the next are simpleperf's */
	FEATURE_INIT_MAP = 134,
	FEATURE_COUNT = 256,
};

/* The events that every recording starts with. */
enum {
	TRACE_EVENT,
	TRACKING_EVENT
};

struct auxtrace {
	uint64_t offset, reference;
	uint32_t queue, tid, cpu;
};

struct recording {
	/* Set between recording_init() and recording_begin(). */
	FILE *file, *pipe; /* either may be NULL; file must be able to seek */
	LIST(struct event) events;
	uint32_t attr_size;
	struct bytes features[FEATURE_COUNT]; /* empty ones are left out */
	bool user_only;			      /* as with cs_etm//u */
	bool killed;			      /* perf never came back to finish the file */
	bool tail_synthesize; /* a pipe's attributes wait for recording_describe() */
	bool simpleperf;      /* compression ends its frames, and takes in the trace */
	bool has_clock_id;
	int32_t clock_id;
	uint32_t compressed_type; /* RECORD_COMPRESSED, RECORD_COMPRESSED2 or 0 */
	size_t compressed_split;  /* bytes of records that go into each */

	uint64_t data_offset, data_size;
	bool to_init_map; /* records go to that feature, and not to the data */
	struct bytes auxtrace_index, uncompressed;
	struct ZSTD_CCtx_s *compressor;
};

void recording_init(struct recording *recording);
/* Adds the cs_etm event and the dummy event that perf opens beside it. */
void recording_add_trace_events(struct recording *recording, uint64_t config, uint64_t sample_type);
struct event *recording_add_event(struct recording *recording, uint32_t type, uint64_t config,
				  uint64_t sample_type);
void recording_set_text(struct recording *recording, enum feature feature, const char *text);
void recording_set_cpu_count(struct recording *recording, uint32_t count);

/* Adds a program of one function, which is named bpf_prog_TAG and so on. */
void recording_add_bpf(struct recording *recording, const struct mapping *function,
		       const struct bytes *code);

void recording_begin(struct recording *recording);
/* Writes the records that stand for a file's header in a pipe. */
void recording_describe(struct recording *recording);
void recording_use_init_map(struct recording *recording, bool use);
/* Writes records from the kernel, which are the ones perf compresses, and empties the buffer. */
void recording_write_ring(struct recording *recording, struct bytes *records);
/* Writes bytes as they are, and empties the buffer. */
void recording_write(struct recording *recording, struct bytes *records);
/* Writes a record that has only a header. */
void recording_mark(struct recording *recording, uint32_t type);
void recording_write_trace(struct recording *recording, const struct auxtrace *header,
			   const uint8_t *trace, size_t size);
void recording_end(struct recording *recording);
