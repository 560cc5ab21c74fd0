/* The flow of one job, before it is merged with the others. */
#pragma once

#include "stream/flow_writer.h"

struct placed_mark {
	struct mark mark;
	size_t step; /* how many steps come before it */
};

struct trail_length {
	uint32_t steps, marks;
};

struct trail {
	VEC(uint32_t) steps;
	VEC(struct placed_mark) marks;
};

static inline struct trail_length trail_length(const struct trail *trail)
{
	return (struct trail_length){ (uint32_t)trail->steps.count, (uint32_t)trail->marks.count };
}

static inline void trail_truncate(struct trail *trail, struct trail_length length)
{
	trail->steps.count = length.steps;
	trail->marks.count = length.marks;
}

/* In bytes. */
static inline size_t trail_room(const struct trail *trail)
{
	return trail->steps.capacity * sizeof(*trail->steps.items) +
	       trail->marks.capacity * sizeof(*trail->marks.items);
}

static inline void trail_free(struct trail *trail)
{
	vec_free(&trail->steps);
	vec_free(&trail->marks);
}
