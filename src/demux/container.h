/*
 * Reads perf.data forward, as a file or as `perf record -o -` writes it. Either way the handler
 * sees what a pipe would carry: the events' attributes, the features and the records, expanded.
 */
#pragma once

#include "base/input.h"
#include "perf/format.h"

struct container_handler {
	struct error *(*event)(void *self, struct bytes attr, struct bytes ids);

	/* Before the records if the input can seek, and otherwise where they lie. */
	struct error *(*feature)(void *self, uint64_t feature, struct bytes data);
	struct error *(*record)(void *self, const struct perf_record *record);

	/* After an AUXTRACE record, its bytes: in slices that do not depend on how they arrive. */
	struct error *(*trace)(void *self, struct bytes slice, bool last);
};

struct container {
	struct input *in;
	const struct container_handler *handler;
	void *self;
	bool simpleperf; /* known before the first call of the handler */
	bool unfinished; /* perf was killed before it could complete the header */
};

struct error *container_read(struct container *container);

/* For container.c: the records up to an offset in the input, or with UINT64_MAX to its end. */
struct error *container_read_records(struct container *container, uint64_t end);
struct error *container_cut_short(struct container *container, const char *where);
