/* The code that a CPU sees, which depends on its process, exception level and machine. */
#pragma once

#include <pthread.h>

#include "machine/machine.h"

struct view {
	const struct map_version
		*versions[2]; /* searched in turn, each with its successors; may be NULL */
	bool doubtful;	      /* the first may have been replaced by now */
	uint64_t until;	      /* by a successor that starts no later than this */
	uint8_t spaces;	      /* of dumps */
	bool is_64_bit, is_guest;
	int32_t cpu;
};

/* Shared by the decoding threads. */
struct memory {
	struct machine *machine;
	struct image_cache *image_cache;
	bool of_snapshot; /* which decodes as in OpenCSD's own tools, for better or worse */

	/* private */
	pthread_mutex_t lock;
	VEC(struct waiting_poke) pokes;
	size_t first_poke;
	struct table patches;
};

/* Code over a range of addresses, with an image that is open; or with none. */
struct extent {
	uint64_t start, end, offset;
	struct image *image;
	bool ambiguous; /* there is no image because there are two */
};

void memory_init(struct memory *memory, struct machine *machine, struct image_cache *image_cache);
void memory_free(struct memory *memory);

struct extent memory_find(struct memory *memory, const struct view *view, uint64_t address);

/* Reads as far as the extent goes. */
size_t memory_read(const struct memory *memory, const struct view *view,
		   const struct extent *extent, uint64_t address, void *to, size_t size);

/* The same, for a reader that keeps its last extent in `recent`, which starts out zeroed. */
size_t memory_fetch(struct memory *memory, const struct view *view, struct extent *recent,
		    uint64_t address, void *to, size_t size);

/* Between batches: the kernel's patches to its own code wait for their time. */
void memory_add_poke(struct memory *memory, const struct poke_record *poke);

/* Returns whether any code changed. */
bool memory_apply_pokes(struct memory *memory, uint64_t time);
