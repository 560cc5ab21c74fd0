/*
 * Holds byte strings until they are dropped: in memory up to a limit, and past it in one nameless
 * temporary file, which is made when first needed. Not safe for concurrent calls.
 */
#pragma once

#include "base/error.h"
#include "base/vec.h"

/* Set the first three members and leave the rest zero. */
struct spill {
	uint64_t memory_limit; /* 0 sends everything to the file */
	const char *directory; /* NULL: $TMPDIR or /tmp */
	bool compress;	       /* what goes to the file */

	/* private */
	uint64_t memory_used, count_on_disk;
	bool has_file;
	int fd;
	uint64_t file_size;
	byte_vec unwritten, scratch;
	struct ZSTD_CCtx_s *compressor;
	struct ZSTD_DCtx_s *expander;
};

/* The handle of one string, of less than 4 GiB. Drop each once, before spill_free(). */
struct spilled {
	union { /* private */
		uint8_t *memory;
		uint64_t offset;
	};
	uint32_t size;
	uint32_t size_on_disk; /* 0 in memory; less than `size` when compressed */
};

/*
 * Copies the two parts as one string; either may be empty. A failure stores nothing and loses
 * nothing, so the call can be repeated.
 */
struct error *spill_put(struct spill *spill, struct bytes head, struct bytes body,
			struct spilled *item);

/* Copies the string's `item.size` bytes out, and keeps it. */
struct error *spill_read(struct spill *spill, struct spilled item, void *to);

/* The same, but drops it, even on failure. */
struct error *spill_take(struct spill *spill, struct spilled item, void *to);
void spill_drop(struct spill *spill, struct spilled item);
void spill_free(struct spill *spill);
