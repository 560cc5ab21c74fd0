/* Walks decoded flow, and keeps what outlasts one array of steps. */
#pragma once

#include "stream/catalog.h"
#include "stream/flow_writer.h"

/* Where a source stands. Blocks are copies, since a reset may come before the flow goes on. */
struct track {
	uint16_t source;
	uint8_t context; /* CONTEXT_* */
	uint32_t task;
	int32_t pid, tid; /* NONE where unknown */

	/* These are kept only for a visitor that `follows`. */
	enum {
		TRACK_STOPPED,	 /* at the start, and after a break */
		TRACK_RUNNING,	 /* `last` ended without a taken branch */
		TRACK_BRANCHED,	 /* `last` ended in a branch, whose target comes next */
		TRACK_EXCEPTION, /* `exception` was taken at `last`, its location; the handler is
				    next */
	} state;
	struct block last;
	uint32_t last_id; /* of `last`, when it is a step's; 0 after a reset */
	struct mark exception;
	bool returned; /* when branched: the branch returned from an exception */

	/* When running or branched: where the straight run that ends with `last` began. */
	uint64_t range_address;

	bool lead_in;
};

/*
 * Callbacks see the track as it was before their steps or mark, and may be NULL. They see nothing
 * of a shard's lead-in, so that the results of shards add up, unless they ask to.
 */
struct flow_visitor {
	bool follows;
	bool sees_lead_in;

	/* At least one step. FLOW_STEP_SLACK more can be loaded. */
	void (*steps)(void *self, const struct track *track, const uint32_t *steps, size_t count);

	/* Every kind but MARK_STEPS and MARK_TIME, which only sets the reader's `time`. */
	void (*mark)(void *self, const struct track *track, const struct mark *mark);

	/* Block and region IDs are about to be forgotten. */
	void (*reset)(void *self);
};

struct flow_reader {
	struct catalog catalog;
	uint64_t time;
	VEC(struct track) tracks; /* by source */

	/* private */
	const struct flow_visitor *visitor;
	void *self;
	VEC(uint32_t) steps;
};

void flow_reader_init(struct flow_reader *reader, uint32_t stages,
		      const struct flow_visitor *visitor, void *self);

/* Takes every frame of the stream: definitions go to the catalog, and flow to the visitor. */
struct error *flow_read(struct flow_reader *reader, const struct frame *frame,
			const struct record *record);

/* Pauses each source that a cut stream left running. */
void flow_reader_finish(struct flow_reader *reader);
void flow_reader_free(struct flow_reader *reader);
