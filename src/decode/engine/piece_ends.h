/*
 * The ends of the pieces that lie ahead of a decoder. By default perf asks for a timestamp at every
 * chance, so a piece can be three bytes, and the hot loop must pass its end without leaving.
 */
#pragma once

#include "decode/engine/flow_buffer.h"

struct piece_end {
	uint32_t end;			  /* an index */
	struct flow_buffer_length length; /* noted by whoever passes it */
};

struct piece_ends {
	struct piece_end *next, *last;
};
