/* Growable arrays, queues and heaps. A zeroed one is empty; growing moves the items. */
#pragma once

#include "base/util.h"

#define VEC(type)                                                                                  \
	struct {                                                                                   \
		__typeof__(type) *items;                                                           \
		size_t count, capacity;                                                            \
	}

typedef VEC(uint8_t) byte_vec;

static inline void *vec_grown(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
	if (likely(items && wanted <= *capacity))
		return items;
	*capacity = MAX(MAX(wanted, 4), *capacity * 2);
	return xrealloc(items, *capacity, item_size);
}

/* Makes room for `more` items, without counting them, and returns where they go. */
#define vec_reserve(vec, more)                                                                     \
	({                                                                                         \
		(vec)->items = vec_grown((vec)->items, &(vec)->capacity, (vec)->count + (more),    \
					 sizeof(*(vec)->items));                                   \
		(vec)->items + (vec)->count;                                                       \
	})

#define vec_push(vec, ...) ((void)vec_reserve(vec, 1), (vec)->items[(vec)->count++] = (__VA_ARGS__))

#define vec_append(vec, from, number)                                                              \
	do {                                                                                       \
		size_t appended = (number);                                                        \
		if (appended)                                                                      \
			memcpy(vec_reserve(vec, appended), from,                                   \
			       appended * sizeof(*(vec)->items));                                  \
		(vec)->count += appended;                                                          \
	} while (0)

/* The address of an item; the array grows with zeroed items until it has one there. */
#define vec_at(vec, index)                                                                         \
	({                                                                                         \
		size_t wanted = (size_t)(index);                                                   \
		if (unlikely(wanted >= (vec)->count)) {                                            \
			size_t added = wanted + 1 - (vec)->count;                                  \
			memset(vec_reserve(vec, added), 0, added * sizeof(*(vec)->items));         \
			(vec)->count = wanted + 1;                                                 \
		}                                                                                  \
		(vec)->items + wanted;                                                             \
	})

#define vec_remove(vec, index, number)                                                             \
	do {                                                                                       \
		size_t removed = (number), first = (index);                                        \
		(vec)->count -= removed;                                                           \
		if (removed)                                                                       \
			memmove((vec)->items + first, (vec)->items + first + removed,              \
				((vec)->count - first) * sizeof(*(vec)->items));                   \
	} while (0)

#define vec_sort(vec, compare)                                                                     \
	((vec)->count ? qsort((vec)->items, (vec)->count, sizeof(*(vec)->items), compare) : (void)0)

#define vec_last(vec) (&(vec)->items[(vec)->count - 1])
#define vec_free(vec) (free((vec)->items), (vec)->items = NULL, (vec)->count = (vec)->capacity = 0)

/* `item` points at each item in turn. */
#define vec_each(item, vec)                                                                        \
	for (__typeof__(*(vec)->items) *(item) = (vec)->items;                                     \
	     (item) && (item) < (vec)->items + (vec)->count; (item)++)

/* An array that is consumed from the front. vec_push(), vec_last() and vec_free() work on it. */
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

/* A binary heap in a VEC, least item first. `precedes` takes pointers to two items. */
#define heap_push(vec, item, precedes)                                                             \
	do {                                                                                       \
		__auto_type rising = (item);                                                       \
		vec_reserve(vec, 1);                                                               \
		size_t hole = (vec)->count++;                                                      \
		for (; hole && precedes(&rising, &(vec)->items[(hole - 1) / 2]);                   \
		     hole = (hole - 1) / 2)                                                        \
			(vec)->items[hole] = (vec)->items[(hole - 1) / 2];                         \
		(vec)->items[hole] = rising;                                                       \
	} while (0)

/* Puts `item` in place of the least one. */
#define heap_replace(vec, item, precedes)                                                          \
	do {                                                                                       \
		__auto_type sinking = (item);                                                      \
		size_t hole = 0;                                                                   \
		for (size_t child; (child = 2 * hole + 1) < (vec)->count; hole = child) {          \
			if (child + 1 < (vec)->count)                                              \
				child += precedes(&(vec)->items[child + 1], &(vec)->items[child]); \
			if (!precedes(&(vec)->items[child], &sinking))                             \
				break;                                                             \
			(vec)->items[hole] = (vec)->items[child];                                  \
		}                                                                                  \
		(vec)->items[hole] = sinking;                                                      \
	} while (0)

#define heap_pop(vec, precedes) heap_replace(vec, (vec)->items[--(vec)->count], precedes)
