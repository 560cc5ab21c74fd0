/* What a program executed under QEMU. */
#pragma once

#include "binary.h"
#include "branches.h"

/* One of QEMU's translation blocks. Only its last instruction can branch. */
struct block {
	struct location start;
	uint32_t count;
	uint32_t first_offset; /* index into capture.offsets, which has count + 1 entries for it */
	struct branch branch;
	bool in_file; /* not in QEMU's own signal trampoline or vdso, nor generated at run time */
};

struct image {
	const struct binary *binary;
	struct segment segment; /* as loaded */
};

/* The exception that led to a signal. */
struct trap {
	enum exception_type type;
	struct location where;
};

/* A step is a kind in its top two bits, and an index into that kind's list. */
enum step_kind {
	STEP_BLOCK,
	STEP_IMAGE,
	STEP_TRAP
};
enum {
	STEP_INDEX_BITS = 30
};

struct capture {
	const struct binary *program;
	LIST(uint32_t) steps;
	LIST(struct block) blocks;
	LIST(uint16_t) offsets;
	LIST(struct image) images;
	LIST(struct trap) traps;
};

struct qemu_options {
	const char *sysroot, *cpu; /* NULL for the defaults */
	bool single_step;
};

/* Runs command, which ends with NULL. Its standard streams are ours. */
void capture_run(struct capture *capture, char **command, const struct qemu_options *options);
void capture_read_log(struct capture *capture, FILE *log, const char *sysroot);

static inline enum step_kind step_kind(uint32_t step)
{
	return step >> STEP_INDEX_BITS;
}

static inline uint32_t step_index(uint32_t step)
{
	return step & (BIT(STEP_INDEX_BITS) - 1);
}

static inline void capture_add_step(struct capture *capture, enum step_kind kind, size_t index)
{
	*list_add(&capture->steps) = (uint32_t)kind << STEP_INDEX_BITS | index;
}

/* Of the block's nth instruction; n may be its count, for the address after it. */
static inline struct location block_location(const struct capture *capture,
					     const struct block *block, uint32_t n)
{
	return (struct location){ block->start.address +
					  capture->offsets.items[block->first_offset + n],
				  block->start.thumb };
}
