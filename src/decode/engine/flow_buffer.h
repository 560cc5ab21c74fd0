/* The flow of one job, before it is merged with the others. */
#pragma once

#include "stream/flow_writer.h"

struct placed_mark {
	struct mark mark;
	size_t step; /* how many steps come before it */
};

struct flow_buffer_length {
	uint32_t steps, marks;
};

struct flow_buffer {
	VEC(uint32_t) steps;
	VEC(struct placed_mark) marks;
};

/*
 * The ends of the pieces that lie ahead of a decoder. By default perf asks for a timestamp at every
 * chance, so a piece can be three bytes, and the fast path must pass its end without leaving.
 */
struct piece_ends {
	struct piece_end {
		uint32_t end;			  /* an index */
		struct flow_buffer_length length; /* noted by whoever passes it */
	} * next, *last;
};

static inline void flow_buffer_add_step(struct flow_buffer *buffer, uint32_t step)
{
	vec_push(&buffer->steps, step);
}

static inline void flow_buffer_add_mark(struct flow_buffer *buffer, struct mark mark)
{
	vec_push(&buffer->marks, (struct placed_mark){ mark, buffer->steps.count });
}

static inline struct flow_buffer_length flow_buffer_length(const struct flow_buffer *buffer)
{
	return (struct flow_buffer_length){ (uint32_t)buffer->steps.count,
					    (uint32_t)buffer->marks.count };
}

static inline void flow_buffer_truncate(struct flow_buffer *buffer,
					struct flow_buffer_length length)
{
	buffer->steps.count = length.steps;
	buffer->marks.count = length.marks;
}

/* In bytes. */
static inline size_t flow_buffer_room(const struct flow_buffer *buffer)
{
	return buffer->steps.capacity * sizeof(*buffer->steps.items) +
	       buffer->marks.capacity * sizeof(*buffer->marks.items);
}

static inline void flow_buffer_free(struct flow_buffer *buffer)
{
	vec_free(&buffer->steps);
	vec_free(&buffer->marks);
}
