/* The shards that are open, and what each must carry beside its trace. */
#pragma once

#include "split/journal.h"
#include "split/shard.h"
#include "split/split.h"

struct shards {
	uint64_t horizon; /* set by the user: record time that no trace still to come precedes */

	/* private */
	struct split_stage *stage;
	uint32_t stages;
	VEC(struct shard *) open;
	struct table newest; /* by CPU */
	struct journal journal;
	struct depot depot;
	uint64_t losses[LOSS_KIND_COUNT];
};

void shards_init(struct shards *shards, struct split_stage *stage, uint32_t stages);

/* Takes every frame that is not trace. */
struct error *shards_share(struct shards *shards, const struct frame *frame,
			   const struct record *record);

/* The shard that takes the CPU's new chunks. It opens one if the last is full. */
struct error *shards_newest(struct shards *shards, int32_t cpu, struct shard **shard);

/* Finishes a shard that is full and has no chunk open. */
struct error *shards_retire(struct shards *shards, struct shard *shard,
			    const struct trace_header *header);

/* Writes the trace that each shard has gathered. */
struct error *shards_flush(struct shards *shards, const struct trace_header *header);

/* Finishes the rest with the stream's status, and frees everything. */
struct error *shards_finish(struct shards *shards, enum status status);
