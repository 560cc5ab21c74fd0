/* The part of a chunk that is still needed. An index is an offset in the chunk, modulo 2^32. */
#pragma once

#include "decode/engine/packet_scan.h"

struct trace_window {
	byte_vec bytes; /* followed by SCAN_SLACK readable ones */
	uint32_t first; /* the index of the first */
};

static inline const uint8_t *trace_window_at(const struct trace_window *window, uint32_t index)
{
	return window->bytes.items + (index - window->first);
}

static inline uint32_t trace_window_end(const struct trace_window *window)
{
	return window->first + (uint32_t)window->bytes.count;
}

static inline struct bytes trace_window_between(const struct trace_window *window, uint32_t from,
						uint32_t to)
{
	return (struct bytes){ trace_window_at(window, from), to - from };
}

static inline bool index_precedes(uint32_t a, uint32_t b)
{
	return (int32_t)(a - b) < 0;
}

static inline void trace_window_append(struct trace_window *window, const uint8_t *bytes,
				       size_t size)
{
	vec_append(&window->bytes, bytes, size);
	memset(vec_reserve(&window->bytes, SCAN_SLACK), 0, SCAN_SLACK);
}

static inline void trace_window_drop_before(struct trace_window *window, uint32_t index)
{
	vec_remove(&window->bytes, 0, index - window->first);
	window->first = index;
}
