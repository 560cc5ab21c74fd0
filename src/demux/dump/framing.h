/* How a bare dump wraps its trace, and how to tell from its first bytes. */
#pragma once

#include "base/vec.h"
#include "etm/formatter.h"
#include "stream/record.h"

#define DSTREAM_BLOCK 512

enum framing {
	FRAMING_MEMORY, /* aligned frames, from an ETB, ETF or ETR */
	FRAMING_TPIU,
	FRAMING_DSTREAM, /* a TPIU's bytes, in the blocks of Arm's probe */
	FRAMING_NONE,	 /* one source's bytes */
	FRAMING_FRAMES,	 /* from memory or a TPIU, as the frame syncs show */
	FRAMING_UNKNOWN,
};

/*
 * Turns the next slice of a TPIU's or DSTREAM's bytes into aligned frames, which replace those in
 * `frames`. Every slice but the last has DEFRAME_SLICE bytes.
 */
struct bytes framing_align(enum framing framing, struct tpiu *tpiu, struct bytes slice,
			   byte_vec *frames);

struct found_framing {
	enum framing framing; /* FRAMING_UNKNOWN if no way of reading finds a sync packet */
	size_t offset;	      /* of the first whole frame from memory */
	bool has_unnamed;     /* there is sound trace before the first trace ID */
};

/*
 * Reads up to DEFRAME_SLICE bytes in every way, and picks the one that gives sound packets of the
 * unit's protocol under the `ids`, or with none under any ID. Fails if several do.
 */
struct error *framing_find(struct bytes start, const struct source_record *unit, struct bytes ids,
			   struct found_framing *found);
