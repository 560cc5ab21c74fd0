/* One decoding thread's memory of which block starts at an address, so that it takes no lock. */
#pragma once

#include "decode/blocks/block_cache.h"

#ifndef ADDRESS_CACHE_BITS
#define ADDRESS_CACHE_BITS 16
#endif

struct cached_address {
	uint64_t address; /* bit 0 is set for Thumb */
	uint32_t view;
	int32_t step; /* of the block, untaken; negated for a location */
};

struct address_cache {
	struct cached_address *entries;

	/* private */
	struct table views;
	uint32_t last_view;
	struct block_reader reader;
};

/* It borrows the entries, which are zeroed. */
void address_cache_init(struct address_cache *cache,
			struct cached_address entries[static 1 << ADDRESS_CACHE_BITS]);
void address_cache_free(struct address_cache *cache);

/* For when block IDs, dumps or code change. Views must be looked up again. */
void address_cache_forget(struct address_cache *cache);

/*
 * Ties the viewpoint to this cache's thread, and returns its number. That is even: the odd one
 * above it is free for a second use.
 */
uint32_t address_cache_view(struct address_cache *cache, struct viewpoint *from);

/* An address can be in one of two entries, of which this is the newer. */
static inline struct cached_address *address_cache_set(const struct address_cache *cache,
						       uint32_t view, uint64_t address)
{
	return &cache->entries[((uint32_t)address + view) * 0x9e3779b1u >> (33 - ADDRESS_CACHE_BITS)
										   << 1];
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
