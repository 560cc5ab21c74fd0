/*
 * Counts how often each value occurs in each of many series, exactly and in bounded memory. The
 * small values of a busy series are counted in an array, and the others in a table. A full table
 * goes to a spill as a sorted run, and the runs are merged at the end.
 *
 * Add all the values, call distribution_sort(), and then read them with distribution_next(). Only
 * the spill can fail.
 */
#pragma once

#include "base/spill.h"
#include "base/table.h"

struct value_count {
	struct series_value {
		uint64_t series, value;
	} key;
	uint64_t count;
};

struct small_values {
	uint16_t *counts; /* by value */
	uint32_t size;
	uint32_t misses; /* values that would have fitted a larger array */
};

struct distribution {
	VEC(struct small_values) series;
	size_t small_size; /* of all their arrays */
	struct table counts;
	struct spill spill;
	VEC(struct sorted_run) runs; /* a heap */
};

void distribution_init(struct distribution *distribution);
void distribution_free(struct distribution *distribution);

/* The slow half of distribution_add(). */
struct error *distribution_add_rare(struct distribution *distribution, size_t series,
				    uint64_t value);

/* Series are numbered from 0, without large holes. */
static inline struct error *distribution_add(struct distribution *distribution, size_t series,
					     uint64_t value)
{
	const struct small_values *small = vec_at(&distribution->series, series);

	if (unlikely(value >= small->size || small->counts[value] == UINT16_MAX))
		return distribution_add_rare(distribution, series, value);
	small->counts[value]++;
	return NULL;
}

struct error *distribution_sort(struct distribution *distribution);

/* In ascending order of series and value; a value may come more than once. The last count is 0. */
struct error *distribution_next(struct distribution *distribution, struct value_count *next);
