/*
 * TRACE frames. A chunk is the contiguous trace that one AUX record (or buffer) holds for one
 * source, and a run is the part of a chunk that lies in one frame. Once ordered, a frame also holds
 * a schedule: the pieces of its runs, in time order.
 */
#pragma once

#include "stream/record.h"

/* Why flow was lost. */
enum gap {
	GAP_NONE,

	/* known to cs-demux */
	GAP_TRUNCATED, /* the AUX buffer was full, or the sink wrapped: an AUX flag or a barrier */
	GAP_MISSING,   /* an AUX record's bytes never came */

	/* found by cs-decode */
	GAP_NO_METADATA, /* an unknown trace ID, or a configuration that OpenCSD refuses */
	GAP_UNSYNCED,	 /* bytes before a chunk's first sync */
	GAP_OVERFLOW,	 /* the trace unit dropped trace */
	GAP_BAD_PACKET,
	GAP_UNREADABLE, /* no code at an address */
	GAP_AMBIGUOUS,	/* either of two mappings may have been there */
	GAP_LEVEL,	/* OpenCSD asked for code of another exception level than the trace's */
	GAP_IMPOSSIBLE, /* the code cannot do what the trace says: it is not the code that ran */

	GAP_FILTERED, /* removed by cs-filter: not a loss */
	GAP_COUNT
};

extern const char *const gap_names[GAP_COUNT];

enum {
	RUN_FIRST = 1 << 0, /* begins its chunk */
	RUN_LAST = 1 << 1,  /* ends it; set by cs-order */

	/* Set by cs-split, on a chunk that spans shards. */
	RUN_LEAD_IN = 1 << 2, /* counted by the shard before; decoded only to pick up the flow */
	RUN_HANDOFF = 1 << 3, /* with RUN_LAST: the flow does not stop, but goes on in the next */
};

struct run {
	uint16_t source;
	uint8_t flags;
	uint8_t gap;	  /* with RUN_FIRST: the loss before it. An empty chunk marks only that */
	uint32_t size;	  /* of its bytes in this frame */
	int32_t queue;	  /* the AUX queue that carried it */
	int32_t pid, tid; /* the thread, where the AUX record tells which one ran on this source */
	uint32_t lost;	  /* bytes that the gap stands for, where known */
	uint64_t chunk;	  /* a serial number, in the order of the AUX records; sources share it */
	uint64_t offset;  /* of its first byte in the chunk */
	uint64_t after;	  /* record time that the chunk cannot precede; set by cs-order */
	uint64_t before;  /* the AUX record's time */
};

#define PIECE_MAX_SIZE 0x7fff
#define PIECE_PAUSES 0x8000   /* in `size`: trace is turned off at the end of this piece */
#define PIECE_OPEN UINT32_MAX /* as `span`: the piece ends no later than its chunk */

/* In any other `span`: the piece has a later timestamp's time; the other bits reach back. */
#define PIECE_BORROWED (1u << 31)

struct piece {
	uint16_t run;  /* an index into the frame's runs, whose next bytes these are */
	uint16_t size; /* may be 0 */
	uint32_t time; /* its lower bound, after the frame's `time` */
	uint32_t span; /* from there to its upper bound */
};

static inline size_t piece_size(const struct piece *piece)
{
	return piece->size & PIECE_MAX_SIZE;
}

/* How long before its time the piece may have begun. */
static inline uint32_t piece_borrowed(uint32_t span)
{
	return span != PIECE_OPEN && span & PIECE_BORROWED ? span & ~PIECE_BORROWED : 0;
}

struct trace_header {
	uint32_t run_count, piece_count;
	uint64_t time;
	uint64_t settled; /* record time that no piece of this or a later frame precedes */
};

/*
 * A parsed frame, which points into its payload. Zero it before its first use; it can then take one
 * frame after another, and trace_free() releases it.
 */
struct trace {
	struct trace_header header;
	const struct run *runs;
	const struct piece *pieces;
	const uint8_t *bytes;	    /* of each run in turn */
	VEC(uint32_t) piece_counts; /* by run, once ordered */

	/* private */
	VEC(struct piece) expanded;
};

#define TRACE_MAX_RUNS 8192
#define TRACE_MAX_PIECES (1 << 21)

/* Checks that it all fits together: in an ordered stream, a run's pieces add up to its size. */
struct error *trace_parse(const struct frame *frame, bool ordered, struct trace *trace);
void trace_free(struct trace *trace);

/* `bytes` has an entry for each run. */
void trace_write(struct output *out, const struct trace_header *header, const struct run *runs,
		 const struct piece *pieces, const struct bytes *bytes);

/* Appends the payload that trace_write() would write. */
void trace_encode(byte_vec *payload, const struct trace_header *header, const struct run *runs,
		  const struct piece *pieces, const struct bytes *bytes);
