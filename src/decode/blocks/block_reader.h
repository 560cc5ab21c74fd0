/*
 * Finds out about blocks from their code. Each decoding thread has a reader, so it takes no lock.
 */
#pragma once

#include "etm/etm4.h"
#include "etm/walker.h"
#include "machine/memory.h"

/* What in a source's configuration decides where blocks end and how they link. */
unsigned dialect_of(const struct source_record *source);

/* Where a block is looked up from. address_cache_view() sets the last two fields. */
struct viewpoint {
	struct view view;
	const struct source_record *source;
	unsigned dialect;
	uint32_t number; /* in the thread's address cache */
	struct block_reader *reader;
};

struct known_block {
	struct block_definition definition; /* its region is the block cache's own ID */
	uint64_t target;		    /* of a direct branch */
	uint8_t target_isa;
	bool must_branch; /* an untaken step of it is impossible */
	bool ambiguous;	  /* a location that is unreadable because two mappings claim it */
	bool runs_off;	  /* unreadable code follows it */
	bool contained;	  /* it depends on its region alone, so links may lead to and from it */
	uint32_t code;	  /* the block cache's index of it */
};

static inline uint64_t block_end(const struct known_block *block)
{
	return block->definition.address + block->definition.size;
}

/* A zeroed one is ready. */
struct block_reader {
	byte_vec code; /* of the last block, if that has BLOCK_HAS_CODE */

	/* The block cache keeps these, so that a thread seldom needs its lock. */
	struct recent_extent {
		struct extent extent;
		uint32_t view, region, mapping, file;
	} recent[8];
	size_t next_recent;
	struct recent_shapes *shapes; /* one allocation, or NULL */
	uint32_t next_id, end_id;     /* that are reserved for its blocks */

	/* private */
	struct walker *walkers[WALKER_KINDS];
	struct table stretches, verdicts;
};

/* Leaves it zeroed. Call it also when code changes. */
void block_reader_free(struct block_reader *reader);

/* The block that an atom at the address ends, or a location if there is no code. */
struct known_block block_reader_walk(struct memory *memory, const struct viewpoint *from,
				     const struct extent *extent, uint64_t address, enum isa isa);

/* Completes a block of which only the definition is known, and reads its code. */
void block_reader_inspect(struct memory *memory, const struct viewpoint *from,
			  const struct extent *extent, struct known_block *block);

/* What is the same wherever an extent's code is found, and where an address lies in it. */
struct code_identity {
	const struct image *image;
	uint64_t bias; /* 0 if the code may be mapped anywhere */
	uint64_t dialect;
};

struct code_identity code_identity_of(const struct viewpoint *from, const struct extent *extent);

/* It holds the instruction set in its low bits, so the address must be aligned for that. */
static inline uint64_t code_place(const struct extent *extent, uint64_t address, enum isa isa)
{
	uint64_t shift = extent->offset - extent->start;

	return (address + (shift % 4 ? 0 : shift)) | (isa == ISA_T32 ? 1 : isa == ISA_A32 ? 2 : 0);
}
