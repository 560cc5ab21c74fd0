/*
 * Writes the flow that a filter keeps, with the times and contexts that it needs. The output has a
 * dictionary of its own, of just the blocks that it uses; callers give the IDs of the input.
 */
#pragma once

#include "flow/stack.h"

/* All members are private. */
struct filter_writer {
	const struct catalog *catalog;
	struct flow_writer flow;
	uint64_t time;
	VEC(struct mark) contexts; /* the last one written, by source */
	VEC(uint32_t) block_ids;   /* in the output, or 0; by ID in the input */
	uint32_t block_count;
	struct table regions, places;
	VEC(struct span) spans; /* of blocks that are not flushed yet */
	VEC(uint32_t) steps;
};

void filter_writer_init(struct filter_writer *writer, const struct catalog *catalog,
			struct output *out);

/* Flushes the flow, and frees the writer. */
void filter_writer_finish(struct filter_writer *writer);

/* What the track's source writes next belongs to its thread, at that time. */
void filter_write_context(struct filter_writer *writer, const struct track *track, uint64_t time);

void filter_write_steps(struct filter_writer *writer, uint16_t source, const uint32_t *steps,
			size_t count);
void filter_write_mark(struct filter_writer *writer, struct mark mark);

/* Tells readers the frames of a stack from the one at `first` up; they have those below it. */
void filter_write_stack(struct filter_writer *writer, const struct stack *stack, size_t first);

/* Copies a frame that is neither flow nor part of the dictionary, after the flow so far. */
void filter_write_frame(struct filter_writer *writer, const struct frame *frame);

/* Forgets the dictionary. Call it when the input's is reset. */
void filter_write_reset(struct filter_writer *writer);

/* Flushes the flow, and relies on nothing that was written so far: it may be cut from outside. */
void filter_writer_restart(struct filter_writer *writer);
