/* Walks decoded flow, and keeps what outlasts one array of steps. */
#pragma once

#include "stream/catalog.h"
#include "stream/flow_writer.h"

/* Whose flow a source carries. */
struct track {
	uint16_t source;
	uint8_t context; /* CONTEXT_* */
	uint32_t task;
	int32_t pid, tid; /* NONE where unknown */
	bool lead_in;
};

/*
 * Callbacks see the track as it was before their steps or mark, and may be NULL. They see nothing
 * of a shard's lead-in, so that the results of shards add up, unless they ask to.
 */
struct flow_visitor {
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
void flow_reader_free(struct flow_reader *reader);
