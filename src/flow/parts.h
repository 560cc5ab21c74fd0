/* A block can run on from one symbol into the next. Its parts each lie in one. */
#pragma once

#include "stream/catalog.h"

struct block_part {
	uint32_t symbol;
	uint32_t start, end; /* in bytes from the block's address */
	uint32_t count;	     /* of instructions; the parts' counts add up to the block's */

	/* private */
	uint32_t next_span, counted;
};

/* Moves a zeroed part to the block's first, and then on. Returns false after the last. */
bool block_next_part(const struct catalog *catalog, const struct block *block,
		     struct block_part *part);
