/*
 * Filters one decoded stream. Each stretch of flow that is removed becomes one gap, and where a
 * thread's flow resumes, marks give the frames that it entered meanwhile.
 */
#pragma once

#include "filter/criteria.h"
#include "filter/filter_writer.h"

struct flow_filter {
	/* Set by the caller; the rest starts zeroed. */
	struct criteria *criteria;
	struct functions *functions; /* in which --call counts, from stream to stream; or NULL */

	/*
	 * For --last, a uint64_t for each thread; otherwise NULL. With no `branch_limit`, the taken
	 * branches that are kept are added to it. With one, it says how many the input has, and a
	 * thread's flow is removed until only that many are left.
	 */
	struct thread_table *branch_counts;
	uint64_t branch_limit;

	struct filter_writer writer;

	/* private */
	struct sharer sharer; /* so that what is kept has its own cycles, and no others */
	bool has_flow, judges_blocks, follows_stacks;
	struct stacks stacks; /* a stack's tag is its instructions when it was last kept */
	VEC(struct filtered_source) sources;
	VEC(uint8_t) verdicts; /* by block */
};

void flow_filter_begin(struct flow_filter *filter, uint32_t stages, struct output *out);

/*
 * Takes every frame of the stream, and writes flow, blocks and tasks. Fails for a bad frame, or a
 * criterion that the stream cannot answer.
 */
struct error *flow_filter_add(struct flow_filter *filter, const struct frame *frame,
			      const struct record *record);

/* Whether flow_filter_add() writes frames of this type. The caller copies the others. */
bool flow_filter_writes(uint16_t type);

/* Flushes the flow, and frees the filter's state. */
void flow_filter_end(struct flow_filter *filter);
