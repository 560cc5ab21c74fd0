/*
 * Finds where blocks of code end and lead. OpenCSD judges the instructions, after those that some
 * of its releases misjudge have been replaced by older ones that branch alike.
 */
#pragma once

#include "etm/element.h"

/* One thread uses it at a time. */
struct walker;

/* Sources for which this is the same, and less than WALKER_KINDS, can share a walker. */
#define WALKER_KINDS 2
unsigned walker_kind(const struct source_record *source);

struct walker *walker_new(const struct source_record *source);

/* Takes NULL. */
void walker_free(struct walker *walker);

/* The address must be aligned for the instruction set. No code is remembered between calls. */
struct walk walker_walk(struct walker *walker, uint64_t address, enum isa isa, code_reader *read,
			void *self);

/* The same, but slower: OpenCSD reads every instruction, and not only each new kind of branch. */
struct walk walker_ask(struct walker *walker, uint64_t address, enum isa isa, code_reader *read,
		       void *self);
