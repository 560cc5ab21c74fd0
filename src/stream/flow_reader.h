/*
 * Reads decoded flow. Give it every frame of one stream, in order, and after each one call
 * flow_next() until that returns false; or let flow_read() do both, and call a visitor.
 */
#pragma once

#include "stream/flow_paths.h"
#include "stream/flow_writer.h"

/* Whose flow a source carries. */
struct track {
	uint16_t source;
	uint8_t context; /* CONTEXT_* */
	uint32_t task;
	int32_t pid, tid; /* NONE where unknown */
	bool lead_in;
};

/* A mark, or one or more steps. All that it points at lasts until the reader's next call. */
struct flow_item {
	const struct track *track; /* as it was before the item */
	const struct mark *mark;   /* NULL for steps. Never MARK_STEPS or MARK_TIME */
	const uint32_t *steps;	   /* FLOW_STEP_SLACK more than `count` can be loaded */
	size_t count;
};

/*
 * Callbacks get the parts of a flow_item, and may be NULL. Unless they ask to, they see nothing of
 * a shard's lead-in, so that the results of shards add up.
 */
struct flow_visitor {
	bool sees_lead_in;
	void (*steps)(void *self, const struct track *track, const uint32_t *steps, size_t count);
	void (*mark)(void *self, const struct track *track, const struct mark *mark);

	/* Block and region IDs are about to be forgotten. */
	void (*reset)(void *self);
};

/* What a caller can do without. It then gets its steps in fewer, longer arrays. */
enum {
	FLOW_IGNORES_CYCLES = 1 << 0, /* MARK_CYCLES may be left out */
	FLOW_IGNORES_TIME = 1 << 1,   /* `time` is right for marks, but may lag for steps */
	FLOW_IGNORES_ORDER =
		1 << 2, /* only each source's own flow is in order; `time` is of no use */
};

struct flow_reader {
	unsigned ignores; /* may be set between frames */
	struct catalog catalog;
	uint64_t time;		  /* of the last item */
	VEC(struct track) tracks; /* by source */

	/* private */
	const struct flow_visitor *visitor;
	void *self;
	VEC(uint32_t) steps;
	struct track *marked; /* the track that `mark` is yet to be applied to */
	struct mark mark;

	/* In a FLOW frame. */
	const struct mark *next_mark, *end_of_marks;
	const uint32_t *next_step;
	bool mark_given;

	/* In a SCHEDULE frame. */
	struct path_queue queue;
	bool in_schedule;
	const struct turn *turn, *end_of_turns;
	uint64_t turn_time;
	uint16_t source;
	uint32_t pieces; /* that the source has left in this turn and its next ones */
	size_t drained;	 /* sources, after the last turn */
};

/* The visitor must outlive the reader. It may be NULL if flow_read() is not called. */
void flow_reader_init(struct flow_reader *reader, uint32_t stages,
		      const struct flow_visitor *visitor, void *self);
void flow_reader_free(struct flow_reader *reader);

/*
 * Adds a definition to the catalog, or starts on a frame of flow, which must stay in place until
 * it has been read. Fails on a frame that refers to something undefined, and gives none of it.
 */
struct error *flow_reader_add(struct flow_reader *reader, const struct frame *frame,
			      const struct record *record);

/* The frame's next item, in time order, lead-in included. */
bool flow_next(struct flow_reader *reader, struct flow_item *item);

/* flow_reader_add(), and then all that the frame holds to the visitor. */
struct error *flow_read(struct flow_reader *reader, const struct frame *frame,
			const struct record *record);

/* A FLOW frame, checked and read in place, for a reader that only counts. */
struct flow_frame {
	struct flow_header header;
	const struct mark *marks;
	const void *steps; /* of the header's size */
};

struct error *flow_frame_parse(const struct frame *frame, const struct catalog *catalog,
			       struct flow_frame *flow);

/* A SCHEDULE frame. It points into the payload. */
struct turns {
	uint64_t time;
	const struct turn *items;
	size_t count;
};

struct error *schedule_parse(const struct frame *frame, struct turns *turns);
