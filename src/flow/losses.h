/* Adds up the gaps in flow by their cause, for cs-decode's summary and for cs-stat. */
#pragma once

#include "stream/flow.h"

/*
 * An enum gap, except that GAP_UNREADABLE is only for an address in an image. These are the rest.
 */
enum {
	CAUSE_UNMAPPED_USER = GAP_COUNT,
	CAUSE_UNMAPPED_KERNEL,
	CAUSE_GUEST_KERNEL,
	CAUSE_GUEST_USER,
	CAUSE_UNKNOWN_THREAD, /* user code of a thread that no record names */
	CAUSE_OUTSIDER,	      /* the same, with ID 0 */
	CAUSE_COUNT
};

/* A number of gaps, and the trace that they cost. */
struct loss {
	uint64_t gaps, bytes;
};

/* For one stream. A zeroed one is empty. */
struct loss_count {
	struct loss by_cause[CAUSE_COUNT];
	VEC(struct loss) by_image; /* by ID: the parts of GAP_UNREADABLE */

	/* private */
	VEC(struct loss_source) sources;
};

/*
 * Takes every context, gap, skipped and lead-in mark in order, and ignores other kinds. For a gap,
 * `address` and `image` are those of its location.
 */
void loss_count_add(struct loss_count *count, const struct mark *mark, uint64_t address,
		    uint32_t image);
void loss_count_free(struct loss_count *count);
