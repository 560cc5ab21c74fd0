/*
 * State for each thread of a stream. Flow with no TID, and a CPU's idle task, count as one thread
 * for each source.
 */
#pragma once

#include "base/table.h"
#include "base/vec.h"

struct recent_thread {
	int32_t tid;
	void *state;
};

struct thread_table {
	size_t state_size;
	VEC(void *) states; /* in the order that the threads were first seen */

	/* private */
	struct table by_key;
	VEC(struct recent_thread) by_source;
};

#define THREAD_TABLE(type) ((struct thread_table){ .state_size = sizeof(type) })

/* The slow half of thread_table_get(). */
void *thread_table_look_up(struct thread_table *threads, int32_t tid, uint16_t source);

/* The thread's state, which is zeroed at first and never moves. */
static inline void *thread_table_get(struct thread_table *threads, int32_t tid, uint16_t source)
{
	const struct recent_thread *recent = vec_at(&threads->by_source, source);

	return likely(recent->state && recent->tid == tid)
		       ? recent->state
		       : thread_table_look_up(threads, tid, source);
}

/* Frees the states, but not what they point at, and leaves the table empty. */
void thread_table_free(struct thread_table *threads);

#define thread_table_each(type, state, threads)                                                    \
	for (__typeof__(type) *(state), **slot = (__typeof__(type) **)(threads)->states.items;     \
	     slot && (void **)slot < (threads)->states.items + (threads)->states.count &&          \
	     ((state) = *(void **)slot);                                                           \
	     slot++)
