/*
 * Asks OpenCSD about code, by feeding a spare decoder a few made-up packets. So OpenCSD stays the
 * only judge of instructions, and new ones arrive with the library.
 */
#pragma once

#include "etm/opencsd.h"
#include "machine/memory.h"

/* What in a source's configuration decides where blocks end and how they link. */
#define DIALECT_COUNT 64
unsigned dialect_of(const struct source_record *source);

struct walk {
	struct block_definition block; /* no instructions if the first is unreadable */
	bool runs_off;		       /* unreadable code came before the end */
	uint8_t target_isa;
	uint64_t target; /* of a direct branch */
};

struct probe;

struct probe *probe_new(const struct source_record *source, struct memory *memory);
void probe_free(struct probe *probe);

/* From the address to the first instruction that takes an atom. */
struct walk probe_block(struct probe *probe, const struct view *view, uint64_t address,
			enum isa isa);

/* From the address to where an exception was taken. */
struct walk probe_until(struct probe *probe, const struct view *view, uint64_t address,
			enum isa isa, uint64_t end);
