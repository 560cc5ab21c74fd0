/*
 * The blocks that decoding has met, shared by its threads. OpenCSD is asked once about each block
 * of a file, however many processes map it.
 *
 * Threads race for the IDs here. So the stream has its own, which blocks, regions and images get
 * when they are first written: in the order of the flow, whatever the number of threads.
 */
#pragma once

#include "decode/blocks/block_reader.h"
#include "stream/flow_writer.h"

#define BLOCKS_PER_PAGE 32768

/* What is read for many steps lies apart from the rest, to take little of the processor's cache. */
struct block_page {
	int32_t links[2 * BLOCKS_PER_PAGE];   /* by step */
	uint32_t stream_ids[BLOCKS_PER_PAGE]; /* 0 until it is written */
	struct known_block blocks[BLOCKS_PER_PAGE];
};

struct block_cache {
	struct memory *memory;
	VEC(struct image *) images; /* those written, by the stream's ID less one */

	/* By ID less one. The records have the stream's IDs; one that was not written is zeroed. */
	VEC(struct region_record) regions;

	uint32_t reserved_ids, written_blocks; /* the first is never the less */

	/* private */
	struct block_page *pages[MAX_BLOCKS / BLOCKS_PER_PAGE];
	pthread_mutex_t lock;
	uint32_t written_regions;
	size_t written_code;
	struct table region_ids, mappings, odd_blocks;
	size_t id_pages; /* of all the mappings */

	/* These outlast a reset. */
	struct table files;
	size_t shape_count, code_size;
	uint8_t *code; /* it never moves, so the writer reads it with no lock */
};

/* The memory must outlive it. */
void block_cache_init(struct block_cache *block_cache, struct memory *memory);
void block_cache_free(struct block_cache *block_cache);

/* Any thread may call these five. A block neither moves nor changes until a reset. */

/* ID 0 is a location that stands for none. */
static inline const struct known_block *block_cache_block(const struct block_cache *block_cache,
							  uint32_t id)
{
	return &block_cache->pages[id / BLOCKS_PER_PAGE]->blocks[id % BLOCKS_PER_PAGE];
}

/* A word for the fast path to keep where the step leads, with atomic accesses. At first it is 0. */
static inline int32_t *block_cache_link(const struct block_cache *block_cache, uint32_t step)
{
	return &block_cache->pages[step_block(step) / BLOCKS_PER_PAGE]
			->links[step % (2 * BLOCKS_PER_PAGE)];
}

/* The result lasts until the thread's next call. Its region is 0 if it has no image. */
const struct recent_extent *block_cache_extent(struct block_cache *block_cache,
					       const struct viewpoint *from, uint64_t address);

/*
 * The ID of the block that an atom at this address ends, or of a location if there is no code. It
 * is 0 if the cache is full.
 */
uint32_t block_cache_block_at(struct block_cache *block_cache, const struct viewpoint *from,
			      uint64_t address, enum isa isa);

/* The same for a range that a decoder reported, or for a location. */
uint32_t block_cache_define(struct block_cache *block_cache, const struct viewpoint *from,
			    struct block_definition range);

/* One thread at a time may call these two, while jobs run. */

/* The stream's ID for a block. The first call defines it there, with its region and image. */
uint32_t block_cache_write(struct block_cache *block_cache, struct flow_writer *writer,
			   uint32_t id);

/* Puts the stream's IDs in place of the cache's, as block_cache_write() gives them. */
void block_cache_write_steps(struct block_cache *block_cache, struct flow_writer *writer,
			     uint32_t *steps, size_t count);

/* The rest are for when no other thread uses the cache. */

/* Whether it is time for a reset. */
bool block_cache_exceeds(const struct block_cache *block_cache, uint32_t max_blocks);

/*
 * Forgets all IDs of blocks and regions, as the stream and every address cache then must. What was
 * learned about files is kept, unless their code has changed.
 */
void block_cache_reset(struct block_cache *block_cache, bool code_changed);
