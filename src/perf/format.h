/* What perf adds to the kernel's records: tools/perf/Documentation/perf.data-file-format.txt. */
#pragma once

#include <linux/perf_event.h>

#include "base/cursor.h"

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
	RECORD_COMPRESSED2 = 83,

	/* From here on, `misc` holds the upper half of the record's size. */
	RECORD_FIRST_SIMPLEPERF = 32768,
};

enum {
	FEATURE_BUILD_ID = 2,
	FEATURE_HOSTNAME = 3,
	FEATURE_RELEASE = 4,
	FEATURE_ARCH = 6,
	FEATURE_FIRST_SIMPLEPERF = 128,
	FEATURE_COUNT = 256,
};

struct perf_record {
	uint32_t type;
	uint16_t misc;
	struct bytes body;
};

static inline struct cursor cursor_in(struct bytes bytes)
{
	return cursor_over(bytes.data, bytes.size);
}

static inline struct bytes cursor_rest(const struct cursor *cursor)
{
	return (struct bytes){ cursor->at, cursor->left };
}

/* Takes one record, or returns false and takes nothing if there is no whole one. */
static inline bool cursor_record(struct cursor *cursor, struct perf_record *record)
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
