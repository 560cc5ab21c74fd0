/*
 * A trace port's bytes, as a probe captures them: frames at no known alignment, with frame syncs
 * between them and half-word syncs anywhere.
 */
#pragma once

#include "base/vec.h"
#include "demux/deframe.h"

/* Starts zeroed. */
struct tpiu {
	uint64_t skipped; /* bytes before the first frame sync */

	/* private */
	bool synced;
	uint32_t recent; /* the last four bytes */
	uint8_t size, frame[FORMATTER_FRAME];
};

/* Whether these first bytes of a buffer come from a port, and not from a sink in memory. */
bool tpiu_recognise(struct bytes start);

/* Appends whole frames, as a sink in memory holds them. Lost alignment becomes a barrier. */
void tpiu_align(struct tpiu *tpiu, struct bytes input, byte_vec *frames);
