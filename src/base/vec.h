/* Growable arrays. A zeroed one is empty; growing moves the items. */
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
		size_t wanted = (size_t)(index) + 1;                                               \
		if (unlikely(wanted > (vec)->count)) {                                             \
			size_t added = wanted - (vec)->count;                                      \
			memset(vec_reserve(vec, added), 0, added * sizeof(*(vec)->items));         \
			(vec)->count = wanted;                                                     \
		}                                                                                  \
		(vec)->items + wanted - 1;                                                         \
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
