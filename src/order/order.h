/*
 * cs-order. Runs are sorted by their AUX records (spill_queue), get a lower bound (chunk_survey)
 * and join their source's merge_input, where a piece_cutter cuts them at timestamps
 * (timestamp_scan) and dates the pieces (clock). At each of perf's rounds, the merge writes what
 * nothing still to come can precede.
 */
#pragma once

#include "order/clock.h"
#include "stream/reader.h"

#define ORDER_DEFAULT_MEMORY (128 * MIB)
#define ORDER_NO_WINDOW UINT64_MAX

struct order_options {
	uint64_t memory;	     /* bytes held before the rest is spilled */
	const char *spill_directory; /* NULL for the default */
	uint64_t window;	     /* the longest wait for a quiet source, in nanoseconds */
	enum clock_choice clock;
	unsigned threads;
};

struct order_stage {
	struct order_options options;
	struct output *out;
	struct order *order; /* private */
};

/* Its `self` is a struct order_stage. */
extern const struct stream_handler order_handler;
