/*
 * Turns one stream's flow into the library's records. Call batch_begin_stream(); give it each frame
 * with batch_add(), and then call batch_fill() until that returns false; end with
 * batch_end_stream(). The records stay until batch_empty(), or batch_free().
 */
#pragma once

#include "flow/stack.h"
#include "lib/lookups.h"

/* Set the first two members and leave the rest zero. It must stay where it is. */
struct record_batch {
	unsigned kinds; /* CSPIPE_RANGES and the others */
	struct lookups *lookups;

	VEC(struct cspipe_range) ranges;
	VEC(struct cspipe_branch) branches;
	VEC(struct cspipe_call) calls;
	VEC(struct cspipe_mark) marks;

	/* private */
	struct flow_reader flow;
	struct stacks stacks;
	struct kept_places kept;
	VEC(struct batch_source) sources;
	VEC(struct range_head) heads; /* by block */
	VEC(uint32_t) last_places;    /* by block */
};

void batch_begin_stream(struct record_batch *batch, uint32_t stages);

/* Fails as flow_reader_add() does. */
struct error *batch_add(struct record_batch *batch, const struct frame *frame,
			const struct record *record);

/* Takes the last frame's flow. Returns true if it stopped because there are records enough. */
bool batch_fill(struct record_batch *batch);

/* Ends the calls that are still open, and frees the stream's state. */
void batch_end_stream(struct record_batch *batch);

size_t batch_size(const struct record_batch *batch);
void batch_empty(struct record_batch *batch);
void batch_free(struct record_batch *batch);
