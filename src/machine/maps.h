/*
 * What is mapped where, in one address space at one time. A set of maps is a value: a copy costs
 * nothing, and shares its memory with the original except where one of them changes. NULL is the
 * empty set. Any number of threads may search sets while none changes, copies or frees one.
 */
#pragma once

#include "base/util.h"

struct mapping {
	uint64_t start, end;
	uint64_t map_start, map_offset; /* of the map record, of which this may be only a part */
	void *image;			/* borrowed and only compared here; NULL in a hole */
};

#define EVERYWHERE ((struct mapping){ .end = UINT64_MAX })

/* Whether the two give the same code wherever they overlap. */
static inline bool mappings_agree(const struct mapping *a, const struct mapping *b)
{
	return a->image == b->image && a->map_offset - a->map_start == b->map_offset - b->map_start;
}

/*
 * Narrows `found` to the mapping and returns true if it holds the address, and otherwise to the
 * address's side of it. A search of several mappings that begins with EVERYWHERE so ends with the
 * range over which its result holds.
 */
bool mapping_find(const struct mapping *mapping, uint64_t address, struct mapping *found);

struct maps;

/* The same, for a set. */
bool maps_find(const struct maps *maps, uint64_t address, struct mapping *found);

/* The mapping, which is not empty, replaces what it overlaps. Takes logarithmic time. */
void maps_add(struct maps **maps, const struct mapping *mapping);

size_t maps_count(const struct maps *maps);
struct maps *maps_copy(struct maps *maps);
void maps_free(struct maps *maps);
