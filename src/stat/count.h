/* Counts the trace or flow of one stream, by source and by image. */
#pragma once

#include "flow/losses.h"
#include "stream/flow_paths.h"

struct tally {
	uint64_t bytes; /* of trace */
	uint64_t instructions;
	uint64_t pathless; /* those among them that ran by an unknown path */
	uint64_t ranges, branches, exceptions, pauses, cycles;
	uint64_t gaps[GAP_COUNT];
	uint64_t lost[GAP_COUNT]; /* bytes */
};

struct source_count {
	struct tally tally;

	/* private */
	bool lead_in; /* its flow is another shard's to count */
	uint8_t last_gap;
};

/* The arrays are by ID, and may end before the catalog's. */
struct stream_count {
	struct catalog catalog;
	VEC(struct source_count) sources;
	struct loss_count losses;

	/* private */
	VEC(uint64_t) weights; /* by step */
	VEC(uint64_t) sums;    /* of the weights before each step of a frame */
	struct path_weights *paths[PATH_TABLES];
};

void stream_count_init(struct stream_count *count, uint32_t stages);
void stream_count_free(struct stream_count *count);

/* Takes every frame of the stream. */
struct error *stream_count_add(struct stream_count *count, const struct frame *frame,
			       const struct record *record);
