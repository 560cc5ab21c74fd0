/* The part of a chunk that is still needed. An index is an offset in the chunk, modulo 2^32. */
#pragma once

#include "base/vec.h"
#include "etm/etm4.h"

struct tape {
	byte_vec bytes; /* followed by ETM4_SLACK readable ones */
	uint32_t first; /* the index of the first */
};

static inline const uint8_t *tape_at(const struct tape *tape, uint32_t index)
{
	return tape->bytes.items + (index - tape->first);
}

static inline uint32_t tape_end(const struct tape *tape)
{
	return tape->first + (uint32_t)tape->bytes.count;
}

static inline struct bytes tape_between(const struct tape *tape, uint32_t from, uint32_t to)
{
	return (struct bytes){ tape_at(tape, from), to - from };
}

static inline bool index_precedes(uint32_t a, uint32_t b)
{
	return (int32_t)(a - b) < 0;
}

static inline void tape_append(struct tape *tape, const uint8_t *bytes, size_t size)
{
	vec_append(&tape->bytes, bytes, size);
	memset(vec_reserve(&tape->bytes, ETM4_SLACK), 0, ETM4_SLACK);
}

static inline void tape_drop_before(struct tape *tape, uint32_t index)
{
	vec_remove(&tape->bytes, 0, index - tape->first);
	tape->first = index;
}
