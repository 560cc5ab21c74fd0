/* Adds up what could not be decoded, to tell the user once. */
#pragma once

#include "decode/blocks/block_cache.h"

/* A number of gaps, and the trace that they cost. */
struct loss {
	uint64_t gaps, bytes;
};

/* A source's last gap, to which the bytes that it skips are charged. */
struct last_gap {
	uint8_t reason;
	bool in_kernel, leading_in;
	uint32_t image;
};

/* Starts out zeroed. The caller sets the public fields. */
struct losses {
	uint64_t trace_bytes;
	bool any_decoded;
	bool of_shard;	   /* which may well hold nothing that can be decoded */
	bool any_upstream; /* an earlier stage lost something, and has said so */

	/* private */
	struct loss by_reason[GAP_COUNT], unmapped_user, unmapped_kernel;
	VEC(struct loss) by_image;
	VEC(struct last_gap) by_source;
};

void losses_free(struct losses *losses);

/* Takes every mark in the order of the output, once its blocks are defined. */
void losses_add(struct losses *losses, const struct block_cache *block_cache,
		const struct mark *mark);

/* Prints the summary. The error has STATUS_INCOMPLETE. */
struct error *losses_report(const struct losses *losses, const struct block_cache *block_cache,
			    bool strict);
