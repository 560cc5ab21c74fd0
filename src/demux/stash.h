/* Trace that cannot be placed yet: in memory up to a point, and then in a temporary file. */
#pragma once

#include "base/error.h"

#define STASH_MAX_BYTES (UINT64_C(4) << 30)
#define STASH_MAX_ITEMS (1u << 20)

/* Starts zeroed. After a failure, which is kept in `error`, an item may read as zeros. */
struct stash {
	uint64_t bytes;
	struct error *error;

	/* private */
	size_t items, memory;
	bool has_file;
	int fd;
	uint64_t file_size;
};

struct stashed {
	size_t size;

	/* private */
	uint8_t *data; /* NULL while it is in the file */
	uint64_t position;
};

struct stashed stash_put(struct stash *stash, struct bytes bytes);

/* Valid until the item is dropped. */
const uint8_t *stash_get(struct stash *stash, struct stashed *item);
void stash_drop(struct stash *stash, struct stashed *item);
void stash_free(struct stash *stash);
