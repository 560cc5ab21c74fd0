/*
 * Holds the records that come before the stream can start. That is usually a few. With
 * `perf record --tail-synthesize` it is all of them, trace included: the metadata, and the threads
 * and maps that perf reads from /proc, then come last, and are replayed first.
 */
#pragma once

#include "base/spill.h"
#include "base/table.h"
#include "perf/format.h"

struct record_log {
	VEC(struct spilled) blocks;
	byte_vec last_block;
};

struct preamble {
	uint64_t size;

	/* private */
	struct spill *spill;
	struct record_log tail, rest;
	struct table changed; /* the maps and names that the kernel reported */
};

/* When a record came, for a recording whose trace precedes its metadata. */
enum preamble_part {
	BEFORE_METADATA,
	SYNTHESIZED_TAIL, /* sideband that perf wrote as it ended */
	OTHER_RECORDS,
};

void preamble_init(struct preamble *preamble, struct spill *spill);
void preamble_free(struct preamble *preamble);

/* Copies the record, whose type and size may be any. Fails if the spill does. */
struct error *preamble_add(struct preamble *preamble, const struct perf_record *record,
			   enum preamble_part part);

/* Passes the tail and then the rest to `take`, and stops at an error. Call it once. */
struct error *preamble_replay(struct preamble *preamble,
			      struct error *(*take)(void *self, const struct perf_record *record),
			      void *self);
