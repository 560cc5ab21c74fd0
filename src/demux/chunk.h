/* Splits one contiguous stretch of a buffer into its sources' runs, and marks where it breaks. */
#pragma once

#include "demux/demux.h"

/* The packet that TRBE pads its buffer with. */
#define ETE_IGNORE 0x70

/* What the AUX record says of a chunk. For a bare buffer the time is 0, and the IDs NONE. */
struct chunk_origin {
	uint64_t time;
	int32_t queue, cpu, pid, tid;
	bool raw;	  /* one source's bytes, with no frames */
	bool one_thread;  /* the buffer belongs to the thread, wherever it ran */
	bool overwritten; /* its start is gone by design, so bytes before a trace ID are no loss */
	bool keeps_unnamed; /* bytes before a trace ID are the first source's, and not dropped */
	uint8_t skip;	    /* bytes before the first frame */
};

/* A zeroed one is closed. */
struct chunk {
	bool open;

	/* private */
	struct chunk_origin origin;
	uint64_t serial;
	enum gap gap; /* before each source's first run */
	bool truncated;
	struct deframer deframer;
	VEC(struct chunk_part {
		uint8_t id;
		uint8_t zeros_allowed;
		uint64_t size; /* since the last barrier */
		uint64_t held_zeros;
	})
	parts; /* one for each trace ID */
};

/* A chunk is opened, fed any number of bytes and closed, as often as needed; and then freed. */
void chunk_open(struct demux *demux, struct chunk *chunk, const struct chunk_origin *origin);
void chunk_feed(struct demux *demux, struct chunk *chunk, struct bytes bytes);

/* With a gap, trace was lost after it: `lost` bytes, where that is known. */
void chunk_close(struct demux *demux, struct chunk *chunk, enum gap gap, uint64_t lost);
void chunk_free(struct chunk *chunk);
