/* A growable array that is consumed from the front. A zeroed one is empty. */
#pragma once

#include "base/vec.h"

/* vec_push(), vec_last() and vec_free() work on it too. */
#define FIFO(type)                                                                                 \
	struct {                                                                                   \
		__typeof__(type) *items;                                                           \
		size_t count, capacity, head;                                                      \
	}

#define fifo_length(fifo) ((fifo)->count - (fifo)->head)

/* NULL when it is empty. */
#define fifo_front(fifo) (fifo_length(fifo) ? &(fifo)->items[(fifo)->head] : NULL)

#define fifo_pop(fifo)                                                                             \
	do {                                                                                       \
		if (++(fifo)->head * 4 >= (fifo)->count) {                                         \
			vec_remove(fifo, 0, (fifo)->head);                                         \
			(fifo)->head = 0;                                                          \
		}                                                                                  \
	} while (0)
