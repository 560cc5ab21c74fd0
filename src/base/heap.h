/* A binary heap in a VEC, least item first. `precedes` takes pointers to two items. */
#pragma once

#include "base/vec.h"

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
