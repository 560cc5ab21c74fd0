/* One decoding thread's memory of which block starts at an address, so that it takes no lock. */
#pragma once

#include "decode/dictionary.h"

#define ADDRESS_CACHE_BITS 16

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
};

void address_cache_init(struct address_cache *cache);
void address_cache_free(struct address_cache *cache);

/* For when block IDs or dumps change. Views must be looked up again. */
void address_cache_forget(struct address_cache *cache);

/* A number for the viewpoint. It is even: the odd one above it is free for a second use. */
uint32_t address_cache_view(struct address_cache *cache, const struct viewpoint *from);

/* The one entry where the address can be. */
static inline struct cached_address *address_cache_slot(struct cached_address *entries,
							uint32_t view, uint64_t address)
{
	uint32_t low = (uint32_t)address;

	return &entries[((low >> 2 ^ low >> (2 + ADDRESS_CACHE_BITS)) + view * 0x9e37u) %
			(1u << ADDRESS_CACHE_BITS)];
}
