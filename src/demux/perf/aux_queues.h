/*
 * An AUX queue is one CPU's or thread's buffer, as an endless run of offsets. AUX records say which
 * ranges are contiguous trace, and AUXTRACE records bring the bytes. Both ascend, and either can
 * come first or never, so each waits here for the other. What matches is passed on as chunks.
 */
#pragma once

#include "demux/demux.h"
#include "perf/format.h"

/* The caller sets the public members, and keeps the last three up to date. */
struct aux_queues {
	struct demux *demux;
	bool per_thread;
	bool snapshot; /* snapshots of a ring can overlap, and be partly unwritten */
	uint64_t round;
	uint64_t latest;  /* the greatest time so far */
	uint64_t settled; /* no record still to come has this time or an earlier one */

	/* private */
	struct table by_owner;
	VEC(int32_t) watched; /* the owners of the queues where something waits */
	int32_t trace_owner;  /* these two say where an AUXTRACE record's next bytes go */
	int64_t trace_offset;
	uint64_t waiting_records, waiting_segments, waiting_bytes;
	uint64_t segment_count, loaded_segment;
	byte_vec loaded; /* that segment's bytes, read back from the spill */
	struct error *error;
};

/* The body of an AUX record. */
struct perf_aux {
	uint64_t offset, size, flags;
};

void aux_queues_init(struct aux_queues *queues, struct demux *demux);

/* These three fail past a limit or when the spill does. Then only aux_queues_finish() is left. */
struct error *aux_queues_add_record(struct aux_queues *queues, const struct perf_aux *aux,
				    const struct perf_sample_id *sample);
struct error *aux_queues_begin_trace(struct aux_queues *queues, const struct perf_auxtrace *header);
struct error *aux_queues_add_trace(struct aux_queues *queues, struct bytes slice, bool last);

static inline bool aux_queues_are_empty(const struct aux_queues *queues)
{
	return !queues->by_owner.count;
}

/* Stops waiting for overdue records. Returns a time that all later chunks follow, or 0. */
uint64_t aux_queues_end_round(struct aux_queues *queues);

/* Passes on all that waits, and frees the queues. */
struct error *aux_queues_finish(struct aux_queues *queues);
