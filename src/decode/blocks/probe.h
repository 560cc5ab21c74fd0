/* Walks the code that a view sees. A probe is used by one thread at a time. */
#pragma once

#include "etm/etm4.h"
#include "etm/walker.h"
#include "machine/memory.h"

/* What in a source's configuration decides where blocks end and how they link. */
#define DIALECT_COUNT (2 * WALKER_KINDS)
unsigned dialect_of(const struct source_record *source);

struct probe;

/* It serves every source of this one's dialect. The memory must outlive it. */
struct probe *probe_new(const struct source_record *source, struct memory *memory);

/* Takes NULL. */
void probe_free(struct probe *probe);

/* Reads nothing at or past `limit`: a walk that gets there runs off. */
struct walk probe_block(struct probe *probe, const struct view *view, uint64_t address,
			enum isa isa, uint64_t limit);
