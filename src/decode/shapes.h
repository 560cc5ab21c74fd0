/* Where blocks end and lead. OpenCSD is asked once for each file, however many processes map it. */
#pragma once

#include "decode/probe.h"

struct shapes {
	struct memory *memory;
	struct table known;
	struct probe *probes[DIALECT_COUNT];
};

/* Where a block is looked up from. */
struct viewpoint {
	struct view view;
	const struct source_record *source;
	unsigned dialect;
};

void shapes_init(struct shapes *shapes, struct memory *memory);
void shapes_free(struct shapes *shapes);

/* Forgets them all if there are very many. */
void shapes_trim(struct shapes *shapes);

/* Only a file's code is the same wherever it is mapped. */
bool shapes_can_keep(const struct extent *extent, uint64_t address, enum isa isa);

/* As probe_block(), for an address in the extent, whose image must have an ID. */
struct walk shapes_walk(struct shapes *shapes, const struct viewpoint *from,
			const struct extent *extent, uint64_t address, enum isa isa);

/* As probe_until(). */
struct walk shapes_walk_until(struct shapes *shapes, const struct viewpoint *from, uint64_t address,
			      enum isa isa, uint64_t end);

/* Whether the walk depends on no code outside the extent. */
bool walk_fits(const struct walk *walk, const struct extent *extent);
