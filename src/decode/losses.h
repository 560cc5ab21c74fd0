/* Adds up what could not be decoded, to tell the user once. */
#pragma once

#include "decode/blocks/block_cache.h"
#include "flow/advice.h"

/* Starts out zeroed. The caller sets the public fields. */
struct losses {
	struct circumstances circumstances;
	uint64_t trace_bytes;
	bool any_decoded;
	bool of_shard;	   /* which may well hold nothing that can be decoded */
	bool any_upstream; /* an earlier stage lost something, and has said so */

	/* private */
	struct loss_count count;
};

void losses_free(struct losses *losses);

/* Takes every mark in the order of the output, once its blocks are defined. */
void losses_add(struct losses *losses, const struct block_cache *block_cache,
		const struct mark *mark);

/* Prints the summary. The error has STATUS_INCOMPLETE. */
struct error *losses_report(const struct losses *losses, const struct block_cache *block_cache,
			    bool strict);
