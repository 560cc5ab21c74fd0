/*
 * Counts how often each value occurs in each of many series, exactly and in bounded memory. When
 * there are too many different values, they go to a spill in sorted runs, which are merged at the
 * end. Add all the values, call distribution_sort(), and then read them with distribution_next().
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

struct distribution {
	struct table counts;
	struct spill spill;
	VEC(struct sorted_run) runs; /* while reading, a heap */
};

void distribution_init(struct distribution *distribution);
void distribution_free(struct distribution *distribution);

/* These three fail only if the spill does. */
struct error *distribution_add(struct distribution *distribution, struct value_count more);
struct error *distribution_sort(struct distribution *distribution);

/* In ascending order of series and value; a value may come more than once. The last count is 0. */
struct error *distribution_next(struct distribution *distribution, struct value_count *next);
