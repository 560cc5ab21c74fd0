/* The flow of one job, in the form of a PATHS frame but with the block cache's IDs. */
#pragma once

#include "stream/flow_paths.h"

#define PATH_CACHE_BITS 15

/*
 * A thread's side of a table of paths: which atoms from which block each slot stands for. Every
 * buffer that defines a path must be written, in the order in which the thread filled them.
 */
struct path_cache {
	struct cached_path {
		uint64_t key;
		int32_t link;		 /* of the last step */
		uint32_t last_and_count; /* that step, above eight bits that count the steps */
	} slots[1 << PATH_CACHE_BITS];
};

/* A zeroed one is empty. The cached engine needs `paths`. */
struct flow_buffer {
	VEC(uint16_t) codes;
	VEC(uint32_t) steps;
	VEC(struct mark) marks;

	struct path_cache *paths;
	bool may_define; /* otherwise it only replays the paths that are there */
};

/*
 * The ends of the pieces that lie ahead of a decoder. By default perf asks for a timestamp at every
 * chance, so a piece can be three bytes, and the fast path must pass its end without leaving.
 */
struct piece_ends {
	const struct piece_end {
		uint32_t end; /* an index */
	} * next, *last;
};

void flow_buffer_free(struct flow_buffer *buffer);
void flow_buffer_add_step(struct flow_buffer *buffer, uint32_t step);
void flow_buffer_add_mark(struct flow_buffer *buffer, struct mark mark);

static inline void flow_buffer_end_piece(struct flow_buffer *buffer)
{
	vec_push(&buffer->codes, CODE_END);
}

static inline void flow_buffer_clear(struct flow_buffer *buffer)
{
	buffer->codes.count = buffer->steps.count = buffer->marks.count = 0;
}

/* In bytes. */
size_t flow_buffer_room(const struct flow_buffer *buffer);

/* All that it holds. */
struct paths flow_buffer_paths(const struct flow_buffer *buffer, uint16_t source, uint16_t table);
