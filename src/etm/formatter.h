/*
 * The CoreSight formatter's frames (Arm IHI 0029, "Trace Formatter"). Of a frame's 16 bytes, the
 * odd ones are data; an even one is a new trace ID if its low bit is set, and data otherwise. The
 * last byte has a flag for each even one: the data's low bit, or that the ID waits for one byte.
 *
 * A sink in memory holds aligned frames. A trace port (TPIU) sends them at no known alignment, with
 * frame syncs between them and half-word syncs anywhere.
 */
#pragma once

#include "base/vec.h"

#define FORMATTER_FRAME 16
#define TRACE_ID_MASK 0x7f
#define FRAME_SYNC UINT32_C(0x7fffffff)

/* The most bytes that one call of deframe() takes. */
#define DEFRAME_SLICE (128 * KIB)

enum {
	ID_PADDING = 0,
	ID_FIRST_RESERVED = 0x70,
	ID_UNKNOWN = 0x80, /* before the first ID, and after a barrier */
	ID_COUNT
};

/* Deframed bytes, in a buffer for each trace ID. Starts zeroed; deframers can share one. */
struct deframed {
	uint8_t ids[ID_COUNT]; /* in the order they were met */
	size_t id_count;

	/* private */
	uint8_t *memory;
	uint8_t *ends[ID_COUNT]; /* NULL for an ID that was not met */
};

/* For one of `ids`. The bytes last until deframed_clear(), and may be none. */
struct bytes deframed_bytes(const struct deframed *deframed, unsigned id);
void deframed_clear(struct deframed *deframed);
void deframed_free(struct deframed *deframed);

/* What lasts from one slice of a buffer to the next. */
struct deframer {
	uint8_t id;
	uint8_t partial_size;
	uint8_t partial[FORMATTER_FRAME];
};

#define DEFRAMER_START ((struct deframer){ .id = ID_UNKNOWN })

/*
 * Moves `input` into `deframed`, which must be clear. Returns true if it stopped after a barrier, a
 * frame of four syncs by which Linux marks lost trace; `input` is then what follows.
 */
bool deframe(struct deframer *deframer, struct bytes *input, struct deframed *deframed);

/* The size of the input up to the end of its first frame that holds an ID, or else all of it. */
size_t deframer_span_to_id(const struct deframer *deframer, struct bytes input);

/* Finds the frames in a trace port's bytes. Starts zeroed. */
struct tpiu {
	uint64_t skipped; /* bytes before the first frame sync */
	uint64_t slips;	  /* times that alignment was lost */

	/* private */
	bool synced;
	uint32_t recent; /* the last four bytes */
	uint8_t size, frame[FORMATTER_FRAME];
};

/* Whether these first bytes of a buffer come from a port, and not from a sink in memory. */
bool tpiu_recognise(struct bytes start);

/* Appends whole frames, as a sink in memory holds them. Lost alignment becomes a barrier. */
void tpiu_align(struct tpiu *tpiu, struct bytes input, byte_vec *frames);

/* These two measure padding: how many bytes at the start, or at the end, have this value. */
static inline size_t count_leading(struct bytes bytes, uint8_t value)
{
	size_t count = 0;

	while (count < bytes.size && bytes.data[count] == value)
		count++;
	return count;
}

static inline size_t count_trailing(struct bytes bytes, uint8_t value)
{
	size_t count = 0;

	while (count < bytes.size && bytes.data[bytes.size - 1 - count] == value)
		count++;
	return count;
}
