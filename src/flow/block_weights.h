/* Adds what a sharer gives an array of steps to each of their blocks. */
#pragma once

#include "flow/share.h"

/* `by_block` has an entry for each block of the catalog. The parts add up to `amount`. */
static inline void block_weights_add(uint64_t *by_block, const struct sharer *sharer,
				     uint64_t amount, const uint32_t *steps, size_t count)
{
	const struct block *blocks = sharer->reader.catalog.blocks.items;
	uint64_t instructions = sharer->now.instructions, done = 0, given = 0;

	for (size_t i = 0; amount && i < count; i++) {
		uint64_t before = given;

		done += blocks[step_block(steps[i])].count;
		given = share_of(amount, done, instructions);
		by_block[step_block(steps[i])] += given - before;
	}
}
