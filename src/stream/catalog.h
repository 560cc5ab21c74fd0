/* Everything that a stream has defined so far, by ID. All references in it have been checked. */
#pragma once

#include "stream/flow.h"

/* A definition, with what it refers to worked out. Only `code` and the spans die at a reset. */
struct block {
	uint64_t address;
	uint64_t offset; /* in the image; the address if there is none */
	uint32_t image, region;
	uint32_t size, count;
	uint8_t isa, kind, flags, last_size;
	uint32_t code;			 /* with BLOCK_HAS_CODE: an index into the catalog's code */
	uint32_t first_span, span_count; /* no spans: not symbolized */
	struct block_names {
		uint32_t symbol, line;
	} first, last; /* of its first and last instruction */
};

/* Entry 0 of each array from `images` to `blocks` stands for "none": zeroed, with empty strings. */
struct catalog {
	uint32_t stages;
	struct recording_record recording;
	struct timebase_record timebase;
	struct clock_record clock;	   /* zeroed if there is none */
	VEC(struct fit_record) fits;	   /* in the order of time */
	VEC(struct source_record) sources; /* of an unknown protocol until described */
	VEC(struct image_record) images;
	VEC(struct region_record) regions;
	VEC(struct task_record) tasks;
	VEC(struct symbol_record) symbols;
	VEC(struct line_record) lines;
	VEC(struct block) blocks;
	VEC(struct span) spans;
	byte_vec code;

	/* private */
	VEC(void *) kept, kept_by_task;
};

void catalog_init(struct catalog *catalog, uint32_t stages);
void catalog_free(struct catalog *catalog);

/* Takes in a frame if it defines something, and ignores it otherwise. */
struct error *catalog_add(struct catalog *catalog, const struct frame *frame,
			  const struct record *record);

/* Valid until the next call. */
const struct source_record *catalog_source(struct catalog *catalog, uint16_t id);

static inline uint64_t block_last_address(const struct block *block)
{
	return block->address + block->size - block->last_size;
}

static inline uint64_t block_last_offset(const struct block *block)
{
	return block->offset + block->size - block->last_size;
}

/* NULL if the stream does not hold it. */
static inline const uint8_t *block_code(const struct catalog *catalog, const struct block *block)
{
	return block->flags & BLOCK_HAS_CODE ? catalog->code.items + block->code : NULL;
}

/* The size of an instruction, with `left` bytes of code from its start. The code may be NULL. */
static inline unsigned instruction_size(enum isa isa, const uint8_t *code, uint32_t left)
{
	/* A 32-bit Thumb instruction begins with 0b11101, 0b11110 or 0b11111. */
	return isa != ISA_T32 || (code && left >= 4 && code[1] >= 0xe8) ? 4 : 2;
}

/* The size of the instruction that starts `at` bytes into the block. */
unsigned block_instruction_size(const struct catalog *catalog, const struct block *block,
				uint32_t at);

/* The symbol and line `at` bytes into the block. */
struct block_names block_names_at(const struct catalog *catalog, const struct block *block,
				  uint32_t at);
