/*
 * The shards that are open, and the sideband and embedded files that each must carry. An open shard
 * lies in a spill, so any number of them need one descriptor and one compressor. Once complete it
 * is written to its file, and the file's name to the stage's output. Functions fail on I/O errors
 * and past the limits of cs-split(1).
 */
#pragma once

#include "base/spill.h"
#include "image/embedded_files.h"
#include "split/journal.h"
#include "split/split.h"
#include "stream/trace.h"

struct shard {
	size_t chunks; /* kept by the caller: how many are open in it */
	uint64_t room; /* for trace; at 0 it is full, and takes no new chunks */

	/* private */
	char *path;
	uint64_t size;		    /* of the trace that it counts */
	VEC(struct spilled) stored; /* frames, each with its header and padding */
	byte_vec unstored;
	uint64_t frame; /* counts the frames written */
	VEC(struct run) runs;
	VEC(struct bytes) bytes;
	VEC(struct piece) pieces;
};

/* Where a chunk is going. Set `shard` and leave the rest zero, at first and for each input run. */
struct shard_run {
	struct shard *shard;

	/* private */
	uint64_t frame; /* the last that it was in, plus one */
	uint16_t index; /* of its run there */
};

struct shards {
	/* Set by the caller: the header of the TRACE frame whose pieces are being added. */
	struct trace_header header;
	uint64_t horizon; /* likewise: record time that no trace still to come precedes */

	struct journal journal; /* the caller tells it of the threads that runs name */

	/* private */
	struct split_stage *stage;
	uint32_t stages;
	VEC(struct shard *) open;
	struct table newest; /* by CPU */
	struct spill spill;
	struct embedded_files *files;
	uint64_t losses[LOSS_KIND_COUNT];
};

void shards_init(struct shards *shards, struct split_stage *stage, uint32_t stages);

/* Takes every frame that is not trace, for the open shards and for later ones. */
struct error *shards_add_frame(struct shards *shards, const struct frame *frame,
			       const struct record *record);

/* The shard that takes the CPU's new chunks. It opens one if the last is full. */
struct error *shards_newest(struct shards *shards, int32_t cpu, struct shard **shard);

/*
 * `run` has the offset of the piece's bytes, and only their flags. The bytes must follow the last
 * ones that went to `to`, and stay valid until shards_flush().
 */
struct error *shards_add_piece(struct shards *shards, struct shard_run *to, const struct run *run,
			       struct piece piece, const uint8_t *bytes);

/* Copies the pieces that each shard has been given. */
struct error *shards_flush(struct shards *shards);

/* Completes and frees the shard, if it is full and has no chunk open. */
struct error *shards_retire(struct shards *shards, struct shard *shard);

/* Completes the rest with the stream's status, and frees everything. */
struct error *shards_finish(struct shards *shards, enum status status);
