/* Steps through the instructions that a binary's file holds, whether or not they ran. */
#pragma once

#include "flow/place.h"
#include "image/debug_info.h"

/* Set the first three members, and zero the rest. */
struct code_walk {
	struct debug_info *info;
	uint64_t next, end; /* offsets in the image; `next` is where an instruction begins */

	/*
	 * The current instruction. Its site has no image, no names, and its offset as its address.
	 */
	struct site site;
	uint8_t it_state;

	/* private */
	uint64_t isa_end;
	enum isa isa;
};

/* Moves to the next instruction, past any data. False at `end`, or where the file's bytes end. */
bool code_walk_next(struct code_walk *walk);
