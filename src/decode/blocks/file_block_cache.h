/* Where blocks end and lead. OpenCSD is asked once for each file, however many processes map it. */
#pragma once

#include "decode/blocks/probe.h"

struct file_block_cache {
	struct memory *memory;
	struct table known;
	struct probe *probes[DIALECT_COUNT];
};

/* Where a block is looked up from. */
struct viewpoint {
	struct view view;
	const struct source_record *source;
	unsigned dialect;
};

void file_block_cache_init(struct file_block_cache *file_blocks, struct memory *memory);
void file_block_cache_free(struct file_block_cache *file_blocks);

/* Forgets them all if there are very many. */
void file_block_cache_trim(struct file_block_cache *file_blocks);

/* Only a file's code is the same wherever it is mapped. */
bool file_block_cache_can_keep(const struct extent *extent, uint64_t address, enum isa isa);

/* As probe_block(), for an address in the extent, whose image must have an ID. */
struct walk file_block_cache_walk(struct file_block_cache *file_blocks,
				  const struct viewpoint *from, const struct extent *extent,
				  uint64_t address, enum isa isa);

/* Whether the walk depends on no code outside the extent. */
bool walk_fits(const struct walk *walk, const struct extent *extent);
