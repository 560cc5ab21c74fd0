/* The code that a CPU sees, which depends on its process, exception level and machine. */
#pragma once

#include <pthread.h>

#include "machine/machine.h"

/* time_bounds.h makes one. It is valid until the machine changes. */
struct view {
	const struct map_version *versions[2]; /* searched in turn; either may be NULL */

	/*
	 * If not 0, the first one's successors are searched too, up to the one with this serial.
	 */
	uint64_t until;
	bool doubtful; /* any of these may be in force; otherwise they only fill holes */

	uint8_t spaces; /* with `cpu`, which dumps are seen */
	int32_t cpu;
	bool is_64_bit, is_guest;
};

/* Any number of threads may find and read code, while none adds or applies a poke. */
struct memory {
	struct machine *machine;
	struct image_cache *image_cache;

	/* private */
	pthread_mutex_t lock; /* of the image cache */
	VEC(struct waiting_poke) pokes;
	size_t first_poke;
	struct table patches;
};

/* A range of addresses that hold an open image from `offset` on, or that hold none. */
struct extent {
	uint64_t start, end, offset;
	struct image *image;
	bool ambiguous; /* there is no image because either of two may be there */
};

/* The machine and the cache must outlive it. */
void memory_init(struct memory *memory, struct machine *machine, struct image_cache *image_cache);
void memory_free(struct memory *memory);

/* The extent that holds the address. An image's files are looked for when it is first found. */
struct extent memory_find(struct memory *memory, const struct view *view, uint64_t address);

/* Reads no further than the extent goes, and returns the number of bytes. */
size_t memory_read(const struct memory *memory, const struct view *view,
		   const struct extent *extent, uint64_t address, void *to, size_t size);

/* The same, for a reader that keeps its last extent in `recent`, which starts out zeroed. */
size_t memory_fetch(struct memory *memory, const struct view *view, struct extent *recent,
		    uint64_t address, void *to, size_t size);

/* Copies a patch that the kernel made to its own code, to wait for its time. */
void memory_add_poke(struct memory *memory, const struct poke_record *poke);

/* The time of the first patch that waits, or UINT64_MAX. */
uint64_t memory_next_poke(const struct memory *memory);

/* Applies the patches up to this time, and returns whether there were any. */
bool memory_apply_pokes(struct memory *memory, uint64_t time);
