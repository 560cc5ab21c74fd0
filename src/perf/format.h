/*
 * The layout of perf.data, for cs-demux's reader and cs-inject's writer: what perf adds to the
 * kernel's records. See tools/perf/Documentation/perf.data-file-format.txt in Linux.
 */
#pragma once

#include <linux/perf_event.h>

#include "base/cursor.h"

#define PERF_MAGIC "PERFILE2"

/* `perf record -o -` writes only the header's magic and size, and records for all the rest. */
#define PERF_PIPE_HEADER_SIZE 16

/* A record has room for a build ID of this size. The flag says that its true size follows it. */
#define PERF_BUILD_ID_SIZE 20
#define PERF_RECORD_MISC_BUILD_ID_SIZE (1 << 15)

enum {
	PERF_RECORD_HEADER_ATTR = 64,
	PERF_RECORD_HEADER_TRACING_DATA = 66,
	PERF_RECORD_HEADER_BUILD_ID = 67,
	PERF_RECORD_FINISHED_ROUND = 68,
	PERF_RECORD_ID_INDEX = 69,
	PERF_RECORD_AUXTRACE_INFO = 70,
	PERF_RECORD_AUXTRACE = 71,
	PERF_RECORD_AUXTRACE_ERROR = 72,
	PERF_RECORD_TIME_CONV = 79,
	PERF_RECORD_HEADER_FEATURE = 80,
	PERF_RECORD_COMPRESSED = 81,
	PERF_RECORD_FINISHED_INIT = 82,
	PERF_RECORD_COMPRESSED2 = 83,

	/* From here on, `misc` holds the upper half of the record's size. */
	PERF_RECORD_FIRST_SIMPLEPERF = 32768,
};

enum {
	PERF_FEATURE_BUILD_ID = 2,
	PERF_FEATURE_HOSTNAME = 3,
	PERF_FEATURE_OSRELEASE = 4,
	PERF_FEATURE_ARCH = 6,
	PERF_FEATURE_NRCPUS = 7,
	PERF_FEATURE_BRANCH_STACK = 15,
	PERF_FEATURE_BPF_PROG_INFO = 25,
	PERF_FEATURE_FIRST_SIMPLEPERF = 128,
	PERF_FEATURE_INIT_MAP = 134, /* records of what ran before `simpleperf record -a` began */
	PERF_FEATURE_COUNT = 256,
};

static inline bool perf_has_magic(struct bytes start)
{
	return start.size >= strlen(PERF_MAGIC) &&
	       !memcmp(start.data, PERF_MAGIC, strlen(PERF_MAGIC));
}

struct perf_section {
	uint64_t offset, size;
};

/* After the data comes a table with a section for each bit of `features`, in ascending order. */
struct perf_header {
	char magic[8];
	uint64_t size;
	uint64_t attr_size; /* of one event's attributes and the section that lists its IDs */
	struct perf_section attrs, data, event_types;
	uint64_t features[PERF_FEATURE_COUNT / 64];
};

/* The body of an AUXTRACE record. `size` bytes of trace follow, outside the record's own size. */
struct perf_auxtrace {
	uint64_t size, offset, reference;
	int32_t index, tid, cpu;
};

/* Where and when a record was written. A field that it lacks is -1, or 0 for the time. */
struct perf_sample_id {
	int32_t pid, tid, cpu;
	uint64_t time;
};

struct perf_record {
	uint32_t type;
	uint16_t misc;
	struct bytes body;
};

/* Takes one record, or returns false and takes nothing if there is no whole one. */
static inline bool cursor_perf_record(struct cursor *cursor, struct perf_record *record)
{
	struct cursor ahead = *cursor;

	record->type = cursor_u32(&ahead);
	record->misc = cursor_u16(&ahead);
	record->body.size = cursor_u16(&ahead) - sizeof(struct perf_event_header);
	record->body.data = cursor_take(&ahead, record->body.size);
	if (!ahead.overrun)
		*cursor = ahead;
	return !ahead.overrun;
}
