/* cs-order: sorts each source's chunks, and decides when they can be merged. */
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
};

struct order_stage {
	struct order_options options;
	struct output *out;
	struct order *order; /* private */
};

/* Its `self` is a struct order_stage. */
extern const struct stream_handler order_handler;
