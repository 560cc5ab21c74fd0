/* An instruction that a sample points at. */
#pragma once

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

/* A zeroed place is nowhere: the other end of a branch where flow starts or stops. */
struct place {
	uint32_t block;		 /* its ID, or 0 */
	uint32_t at;		 /* in bytes from the block's address */
	const struct site *kept; /* in place of a block that a reset has taken */
};

struct site place_site(const struct catalog *catalog, struct place place);
