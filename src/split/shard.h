/* A shard being written: its file, and the TRACE frame that is being put together for it. */
#pragma once

#include "split/depot.h"
#include "stream/trace.h"

struct shard {
	struct output out;
	struct loan loan;
	char *path;
	uint64_t size; /* of the trace that it counts */
	size_t chunks; /* how many are open in it */
	bool full;     /* it takes no new chunks */

	/* private */
	const char *directory;
	bool compress;
	uint64_t frame; /* counts the frames written */
	VEC(struct run) runs;
	VEC(struct bytes) bytes;
	VEC(struct piece) pieces;
};

/* The run in a shard's frame that an input's run is going to. A zeroed one is none yet. */
struct placement {
	const struct shard *shard;
	uint64_t frame;
	uint16_t run;
};

/* Part of a piece, with its bytes. Its run has the offset of these, and only their flags. */
struct parcel {
	struct run run;
	struct piece piece;
	const uint8_t *bytes;
};

/* Takes over `path`, which is in `directory`. Writes the stream's header. */
struct error *shard_open(struct shard **opened, const char *directory, char *path, uint32_t stages,
			 bool compress);

/* The bytes must last until the next shard_flush(), and follow the placement's last ones. */
void shard_add(struct shard *shard, struct placement *placement, const struct trace_header *header,
	       const struct parcel *parcel);
void shard_flush(struct shard *shard, const struct trace_header *header);

/* Closes the stream with the status. The file appears, unless it was interrupted or cannot be. */
struct error *shard_finish(struct shard *shard, enum status status);
void shard_free(struct shard *shard);
