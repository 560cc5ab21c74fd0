/*
 * Reads a stream's calls: its visitor hears of each frame that is entered and left, with the
 * thread's instructions, cycles and time at that moment.
 *
 * Call call_reader_init(), give every frame to call_reader_add(), and then call call_reader_free(),
 * which leaves the frames that are still open. To look at those first, call call_reader_finish().
 */
#pragma once

#include "flow/stack.h"

struct call_options {
	bool tail_calls, inlined; /* as in struct stacks */

	/* Either one shares both among the instructions. A trace may have neither. */
	bool cycles, time;
};

struct call_visitor {
	struct stack_visitor frames;

	/* These may be NULL. They follow the stacks: steps have run, or a mark has been taken. */
	void (*ran)(void *self, struct stack *stack);
	void (*mark)(void *self, const struct track *track, const struct mark *mark);
};

struct call_reader {
	struct stacks stacks;
	struct sharer sharer; /* `now` is kept only with cycles or time */

	/* private */
	const struct call_visitor *visitor;
	void *self;
};

/* The reader must stay where it is. `functions` may serve several readers, and outlast them. */
void call_reader_init(struct call_reader *reader, uint32_t stages,
		      const struct call_options *options, struct functions *functions,
		      const struct call_visitor *visitor, void *self);

/* Fails as flow_read() does. */
struct error *call_reader_add(struct call_reader *reader, const struct frame *frame,
			      const struct record *record);

/* Runs the flow that is still held. */
void call_reader_finish(struct call_reader *reader);
void call_reader_free(struct call_reader *reader);

static inline const struct catalog *call_reader_catalog(const struct call_reader *reader)
{
	return &reader->sharer.reader.catalog;
}
