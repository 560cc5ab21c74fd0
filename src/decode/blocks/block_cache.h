/*
 * The blocks that have IDs, shared by the decoding threads. Blocks and links never move and are
 * read without the lock; everything else here takes it.
 */
#pragma once

#include "decode/blocks/file_block_cache.h"
#include "stream/flow_writer.h"

struct known_block {
	struct block_definition definition;
	bool must_branch; /* an untaken step of it is impossible */
	bool ambiguous;	  /* a location that is unreadable because two mappings claim it */

	/* Set once dictionary_block_at() has returned it. */
	bool walked, runs_off;
	bool contained; /* it depends on its region alone, so that links may lead to and from it */
	uint8_t target_isa;
	uint64_t target;
};

static inline uint64_t block_end(const struct known_block *block)
{
	return block->definition.address + block->definition.size;
}

struct block_cache {
	struct memory *memory;
	struct known_block *blocks; /* by ID; 0 is a location that stands for none */
	int32_t *links;		    /* by step; the cached engine's, and 0 until it sets them */
	VEC(struct image *) images; /* by ID less one */
	VEC(struct region_record) regions; /* by ID less one */

	/* private */
	pthread_mutex_t lock;
	uint32_t count, written_count;
	size_t written_images, written_regions, code_size;
	byte_vec unwritten_code;
	struct table region_ids;
	VEC(struct table) block_ids; /* by region */
	struct file_block_cache file_blocks;
};

void block_cache_init(struct block_cache *block_cache, struct memory *memory);
void block_cache_free(struct block_cache *block_cache);

static inline const struct known_block *block_cache_block(const struct block_cache *block_cache,
							  uint32_t id)
{
	return &block_cache->blocks[id];
}

/* The ID of a range that OpenCSD reported, or of a location. It is 0 if the dictionary is full. */
uint32_t block_cache_define(struct block_cache *block_cache, const struct viewpoint *from,
			    struct block_definition range);

/* The block that an atom at this address ends; a location if the address is unreadable. */
uint32_t block_cache_block_at(struct block_cache *block_cache, const struct viewpoint *from,
			      uint64_t address, enum isa isa);

/* The rest are for the time between batches. */

/* Writes the images, regions and blocks that are new. */
void block_cache_write(struct block_cache *block_cache, struct flow_writer *writer);
bool block_cache_exceeds(const struct block_cache *block_cache, uint32_t max_blocks);

/* Forgets all IDs of blocks and regions, but not what was learned about files. */
void block_cache_reset(struct block_cache *block_cache, struct flow_writer *writer);
