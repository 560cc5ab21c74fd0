/*
 * The CoreSight formatter's frames (Arm IHI 0029, "Trace Formatter"). Of a frame's 16 bytes, the
 * odd ones are data; an even one is a new trace ID if its low bit is set, and data otherwise. The
 * last byte has a flag for each even one: the data's low bit, or that the ID waits for one byte.
 */
#pragma once

#include "base/util.h"

#define FORMATTER_FRAME 16
#define FRAME_SYNC UINT32_C(0x7fffffff)

/* The most bytes that one call takes. */
#define DEFRAME_SLICE (128 * KIB)

enum {
	ID_PADDING = 0,
	ID_FIRST_RESERVED = 0x70,
	ID_UNKNOWN = 0x80, /* before the first ID, and after a barrier */
	ID_COUNT
};

/* Where deframed bytes gather, by trace ID. */
struct lanes {
	uint8_t used[ID_COUNT]; /* IDs, in the order they were met */
	size_t used_count;

	/* private */
	uint8_t *memory;
	uint8_t *ends[ID_COUNT]; /* NULL for a lane that is not used */
};

struct bytes lanes_bytes(const struct lanes *lanes, unsigned id);
void lanes_clear(struct lanes *lanes);
void lanes_free(struct lanes *lanes);

/* What lasts from one slice of a buffer to the next. */
struct deframer {
	uint8_t id;
	uint8_t partial_size;
	uint8_t partial[FORMATTER_FRAME];
};

#define DEFRAMER_START ((struct deframer){ .id = ID_UNKNOWN })

/*
 * Moves `input` into the lanes, which must be clear. Returns true if it stopped after a barrier, a
 * frame of four syncs by which Linux marks lost trace; `input` is then what follows.
 */
bool deframe(struct deframer *deframer, struct bytes *input, struct lanes *lanes);
