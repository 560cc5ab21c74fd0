/* What is mapped where, in one address space at one time. */
#pragma once

#include "image/image_cache.h"

/* Four times the kernel's default limit for a process. */
#define MAX_MAPPINGS 262144

struct mapping {
	uint64_t start, end;
	uint64_t map_start, map_offset; /* of the map record, of which this may be only a part */
	struct image *image;		/* NULL where the code is not known */
};

struct map_version {
	VEC(struct mapping) mappings; /* highest first, since mmap allocates downwards */
	uint64_t serial;	      /* changes whenever a lookup might */
	uint64_t since;		      /* the time when it replaced the one before */
	struct map_version *next;
};

struct mapping mapping_of(const struct map_record *map, struct image *image);

/* Whether the mapping would put other code where there is some. */
bool map_version_conflicts(const struct map_version *version, const struct mapping *mapping);

/* The mapping replaces what it overlaps. */
struct error *map_version_add(struct map_version *version, const struct mapping *mapping);

/*
 * Narrows `found` to the mapping that holds the address and returns true, or to the hole that does.
 * So a search of several layouts ends with the extent over which its result holds.
 */
bool map_version_find(const struct map_version *version, uint64_t address, struct mapping *found);

/* One step of such a search, for a single mapping. */
bool mapping_find(const struct mapping *mapping, uint64_t address, struct mapping *found);

static inline bool mappings_agree(const struct mapping *a, const struct mapping *b)
{
	return a->image == b->image && a->map_offset - a->map_start == b->map_offset - b->map_start;
}

#define EVERYWHERE ((struct mapping){ .end = UINT64_MAX })
