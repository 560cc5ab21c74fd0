/* Places in decoded code: an instruction of a block, kept across a reset, and a block's parts. */
#pragma once

#include "base/table.h"
#include "stream/catalog.h"

/* What is known of an address. It refers to nothing that a reset takes away. */
struct site {
	uint64_t address, offset;
	uint32_t image;
	struct block_names names;
	uint8_t isa;
	uint8_t size; /* of the instruction in `code`; 0 if the stream does not hold it */
	uint8_t code[4];
};

/* The copy that stands for a place after a reset. Its block has no code and no spans. */
struct kept_place {
	struct block block;
	struct region_record region;
	struct site site;
};

/* An instruction. A zeroed place is nowhere: the other end of a branch where flow stops. */
struct place {
	uint32_t block;		       /* its ID, or 0 */
	uint32_t at;		       /* in bytes from the block's address */
	const struct kept_place *kept; /* in place of the ID, once a reset has taken that */
};

struct site place_site(const struct catalog *catalog, struct place place);

static inline const struct block *place_block(const struct catalog *catalog, struct place place)
{
	return unlikely(place.kept) ? &place.kept->block : &catalog->blocks.items[place.block];
}

static inline bool place_is_known(struct place place)
{
	return place.block || place.kept;
}

/*
 * Owns the copies of places that outlast a reset. A zeroed one is empty. In a flow_visitor's
 * reset(), call kept_places_begin(), and then place_keep() on every place that is still in use,
 * kept before or not. A copy lasts until the reset after next.
 */
struct kept_places {
	struct table copies, earlier;
};

void kept_places_begin(struct kept_places *kept);
void place_keep(struct kept_places *kept, const struct catalog *catalog, struct place *place);
void kept_places_free(struct kept_places *kept);

/* A block can run on from one symbol into the next. Its parts each lie in one. */
struct block_part {
	bool by_line;	       /* set by the caller: parts each lie in one source line too */
	uint32_t symbol, line; /* at its start */
	uint32_t start, end;   /* in bytes from the block's address */
	uint32_t count;	       /* of instructions; the parts' counts add up to the block's */

	/* private */
	uint32_t next_span, counted;
};

/* Moves a zeroed part to the block's first, and then on. Returns false after the last. */
bool block_next_part(const struct catalog *catalog, const struct block *block,
		     struct block_part *part);
