/*
 * The ends of the pieces that lie ahead of a decoder. By default perf asks for a timestamp at every
 * chance, so a piece can be three bytes, and the hot loop must pass its end without leaving.
 */
#pragma once

#include "decode/trail.h"

struct stop {
	uint32_t end;		    /* an index */
	struct trail_length length; /* noted by whoever passes it */
};

struct course {
	struct stop *next, *last;
};
