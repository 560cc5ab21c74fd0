/* perf's records. Each function appends one to a buffer. */
#pragma once

#include "util.h"

#include <linux/perf_event.h>

/* Records that the perf tool writes itself; they have no sample ID. */
enum {
	RECORD_ATTR = 64,
	RECORD_TRACING_DATA = 66,
	RECORD_BUILD_ID = 67,
	RECORD_FINISHED_ROUND = 68,
	RECORD_ID_INDEX = 69,
	RECORD_AUXTRACE_INFO = 70,
	RECORD_AUXTRACE = 71,
	RECORD_TIME_CONV = 79,
	RECORD_FEATURE = 80,
	RECORD_COMPRESSED = 81,
	RECORD_FINISHED_INIT = 82,
	RECORD_COMPRESSED2 = 83,
};

enum {
	AUX_FLAG_RAW = 0x100
};

#define NO_ID UINT32_MAX

struct event {
	uint32_t type;
	uint64_t config, sample_type, id;
	bool tracking; /* it reports mappings and tasks */
};

/* Who, when and where. The event's sample_type selects what is written. */
struct sample {
	const struct event *event;
	uint32_t pid, tid, cpu;
	uint64_t time;
};

struct mapping {
	const char *path;
	uint64_t address, size, offset;
	uint32_t protection;
	uint16_t mode;		      /* PERF_RECORD_MISC_USER and so on */
	bool old_style;		      /* MMAP, not MMAP2 */
	const struct bytes *build_id; /* or NULL */
	uint32_t major, minor;
	uint64_t inode, generation;
};

struct time_conv {
	uint64_t shift, mult, zero, cycles, mask;
	bool has_zero, short_counter;
	bool old_style; /* before Linux 5.10 the record ended at zero */
};

/* record_end() takes what record_begin() gave, and a sample or NULL. */
size_t record_begin(struct bytes *out, uint32_t type, uint16_t misc);
void record_end(struct bytes *out, size_t start, const struct sample *sample);

void record_comm(struct bytes *out, const struct sample *sample, const char *name, bool exec);
/* type is PERF_RECORD_FORK or PERF_RECORD_EXIT. */
void record_task(struct bytes *out, const struct sample *sample, uint32_t type, uint32_t ppid,
		 uint32_t ptid);
void record_mmap(struct bytes *out, const struct sample *sample, const struct mapping *mapping);
void record_switch(struct bytes *out, const struct sample *sample, uint16_t misc);
void record_itrace_start(struct bytes *out, const struct sample *sample);
/* Without a sink (NULL) the record has the form that kernels before 6.12 wrote. */
void record_hw_id(struct bytes *out, const struct sample *sample, uint8_t id, const uint32_t *sink);
void record_aux(struct bytes *out, const struct sample *sample, uint64_t offset, uint64_t size,
		uint64_t flags);
/* Of a BPF program. */
void record_ksymbol(struct bytes *out, const struct sample *sample, const struct mapping *mapping,
		    bool removed);
void record_sample(struct bytes *out, const struct sample *sample, uint64_t ip);
void record_time_conv(struct bytes *out, const struct time_conv *conv);
/* An entry of the build-ID table has type 0, and the same layout as the record. */
void record_build_id(struct bytes *out, uint32_t type, const struct mapping *mapping);
