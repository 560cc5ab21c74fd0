/* One decoding thread's memory of which block starts at an address, so that it takes no lock. */
#pragma once

#include "decode/blocks/block_cache.h"

#define ADDRESS_CACHE_BITS 16

struct cached_address {
	uint64_t address; /* bit 0 is set for Thumb */
	uint32_t view;
	int32_t step; /* of the block, untaken; negated for a location */
};

/*
 * A code number stands for an address in one region, whatever the view, until the block cache is
 * reset. It can be had without knowing the block, from a table that is far smaller than that of
 * addresses: each entry covers what an extent has of one window.
 */
#define CODE_WINDOW_BITS 16
#define CODE_WINDOW_SETS 1024
#define FIRST_CODE_NUMBER (1u << 28)

struct code_window {
	uint64_t start;
	uint32_t size, view;
	uint32_t number; /* of `start`; 0 if its addresses have none */
};

struct address_tables {
	struct cached_address addresses[1 << ADDRESS_CACHE_BITS];
	struct code_window windows[CODE_WINDOW_SETS][2];
};

struct address_cache {
	struct address_tables *tables;

	/* private */
	struct table views, numbered_windows;
	uint32_t last_view, code_numbers;
	struct block_reader reader;
};

/* It borrows the tables, which are zeroed. */
void address_cache_init(struct address_cache *cache, struct address_tables *tables);
void address_cache_free(struct address_cache *cache);

/* For when block IDs, dumps or code change. Views must be looked up again. */
void address_cache_forget(struct address_cache *cache);

/* The same after a reset of the block cache, which also frees the code numbers. */
void address_cache_reset(struct address_cache *cache);

/*
 * Ties the viewpoint to this cache's thread, and returns its number. That is even: the odd one
 * above it is free for a second use.
 */
uint32_t address_cache_view(struct address_cache *cache, struct viewpoint *from);

/* An address can be in one of two entries, of which this is the newer. */
static inline struct cached_address *address_cache_set(const struct address_cache *cache,
						       uint32_t view, uint64_t address)
{
	uint32_t hash = ((uint32_t)address + view) * 0x9e3779b1u;

	return &cache->tables->addresses[hash >> (33 - ADDRESS_CACHE_BITS) << 1];
}

/* The step that was stored for the address, or 0. */
static inline int32_t address_cache_find(const struct address_cache *cache, uint32_t view,
					 uint64_t address)
{
	const struct cached_address *set = address_cache_set(cache, view, address);

	if (likely(set[0].address == address && set[0].view == view))
		return set[0].step;
	return set[1].address == address && set[1].view == view ? set[1].step : 0;
}

static inline void address_cache_store(struct address_cache *cache, uint32_t view, uint64_t address,
				       int32_t step)
{
	struct cached_address *set = address_cache_set(cache, view, address);

	set[1] = set[0];
	set[0] = (struct cached_address){ address, view, step };
}

/* The newer of the two entries that may cover the address. */
static inline struct code_window *code_window_set(struct address_tables *tables, uint32_t view,
						  uint64_t address)
{
	return tables->windows[((address >> CODE_WINDOW_BITS) + view * 331) % CODE_WINDOW_SETS];
}

static inline bool code_window_covers(const struct code_window *window, uint32_t view,
				      uint64_t address)
{
	return address - window->start < window->size && window->view == view;
}

/* The entry that covers the address, for when the newer of its set does not. */
const struct code_window *address_cache_window(struct address_cache *cache,
					       struct block_cache *block_cache,
					       const struct viewpoint *from, uint64_t address);
