/*
 * Keeps each thread's last branches. Which those are is known only at the end, so flow waits as a
 * stream in a temporary file, which is filtered into a new one whenever it has doubled in size.
 */
#pragma once

#include "filter/flow_filter.h"

/* All members are private. */
struct last_branches {
	uint32_t stages;
	uint64_t limit;
	struct thread_table branch_counts; /* in the file */
	struct flow_filter *feeder;
	struct output file;
	uint64_t trim_at; /* the file's size */
};

/*
 * Begins `feeder`, with the file as its output. Frames go to last_add() after the feeder has had
 * them. last_end() takes the place of flow_filter_end(), and is needed even after a failure. All
 * three fail if the file cannot be made or written.
 */
struct error *last_begin(struct last_branches *last, struct flow_filter *feeder, uint32_t stages);
struct error *last_add(struct last_branches *last, const struct frame *frame);
struct error *last_end(struct last_branches *last, struct output *out);
