/* Holds byte strings until they are taken back: in memory up to a limit, and then on disk. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

struct stored {
	union {
		uint8_t *memory;
		uint64_t offset;
	};
	uint32_t size;
	uint32_t size_on_disk; /* 0 in memory; less than `size` when compressed */
};

/* Set the first two members and leave the rest zero. */
struct store {
	uint64_t memory_limit;
	const char *directory;

	/* private */
	uint64_t memory_used, spilled_count;
	bool has_file;
	int fd;
	uint64_t file_size;
	byte_vec unwritten, packed;
	struct ZSTD_CCtx_s *compressor;
	struct ZSTD_DCtx_s *expander;
};

/* Stores the two parts as one string. The head may be empty. */
struct error *store_put(struct store *store, struct bytes head, struct bytes body,
			struct stored *stored);

/* Copies the string out, and drops it even on failure. */
struct error *store_take(struct store *store, struct stored stored, void *to);
void store_drop(struct store *store, struct stored stored);
void store_free(struct store *store);
