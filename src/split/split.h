/* cs-split: cuts an ordered stream into shards that decode independently. */
#pragma once

#include "stream/reader.h"

#define SPLIT_DEFAULT_SIZE (64 * MIB)

struct split_options {
	const char *directory;
	uint64_t size; /* of the trace in a shard */
	bool by_cpu, compress;
};

struct split_stage {
	struct split_options options;
	struct output *out; /* takes the name of each shard once it is complete */

	/* private */
	size_t shard_count;
	enum status carried; /* the worst that a shard ends with */
	uint64_t largest;    /* the most trace in a shard */
	struct split *split;
};

/* Its `self` is a struct split_stage. */
extern const struct stream_handler split_handler;

/*
 * To be called after all input, with the status of reading it. If no shard carries that status, it
 * writes one that holds nothing else, so that the shards never pass for the whole.
 */
struct error *split_finish(struct split_stage *stage, enum status status);
