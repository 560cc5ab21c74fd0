/*
 * Reads perf.data, as a file or as `perf record -o -` writes it. Either way the handler sees what a
 * pipe would carry: the events' attributes, the features, and then the records, expanded.
 */
#pragma once

#include "base/input.h"
#include "perf/format.h"

/* Bytes last only for the call. An error ends the reading. */
struct perf_handler {
	uint64_t features; /* a bit for each that is worth reading from a file */
	struct error *(*event)(void *self, struct bytes attr, struct bytes ids);
	struct error *(*feature)(void *self, uint64_t feature, struct bytes data);
	struct error *(*record)(void *self, const struct perf_record *record);

	/* After an AUXTRACE record, its bytes: in slices that do not depend on how they arrive. */
	struct error *(*trace)(void *self, struct bytes slice, bool last);
};

/* Starts zeroed but for the first three members. */
struct perf_reader {
	struct input *in;
	const struct perf_handler *handler;
	void *self;

	/* Known before the first call of the handler. */
	bool simpleperf;
	bool unfinished; /* perf was killed before it could complete the header */

	bool reached_end; /* of the recording, which it may do despite an error */

	/* private */
	int sections;	     /* the input, or its copy */
	uint64_t start, end; /* of a file in it */

	/* `perf record -z` cuts one zstd stream into records, with no regard for those inside. */
	struct ZSTD_DCtx_s *zstd;
	byte_vec expanded;
};

/*
 * Reads one recording. With `reached_end`, it leaves the input at whatever follows. A file keeps
 * its features at its end, so one that cannot seek is first copied to a temporary file.
 */
struct error *perf_read(struct perf_reader *reader);
