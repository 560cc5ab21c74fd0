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
	struct split *split;
};

/* Its `self` is a struct split_stage. */
extern const struct stream_handler split_handler;
