#include "latency/distribution.h"

#define MAX_COUNTS (1 << 19)
#define SPILL_MEMORY (32 * MIB)
#define PAGE_COUNTS 512

/* The values that one array holds, and that all do. Each miss earns an array this many more. */
#define MAX_SMALL (1 << 17)
#define MAX_SMALL_TOTAL (1 << 25)
#define SMALL_PER_MISS 64

/* It is written from its last count to its first, so that it ends with its first page at hand. */
struct sorted_run {
	VEC(struct spilled) pages;
	VEC(struct value_count) page;
};

void distribution_init(struct distribution *distribution)
{
	*distribution = (struct distribution){
		.counts = TABLE(struct value_count, key),
		.spill = { .memory_limit = SPILL_MEMORY, .compress = true },
	};
}

static void free_run(struct distribution *distribution, struct sorted_run *run)
{
	vec_each(page, &run->pages)
		spill_drop(&distribution->spill, *page);
	vec_free(&run->pages);
	vec_free(&run->page);
}

void distribution_free(struct distribution *distribution)
{
	vec_each(small, &distribution->series)
		free(small->counts);
	vec_free(&distribution->series);
	vec_each(run, &distribution->runs)
		free_run(distribution, run);
	vec_free(&distribution->runs);
	table_free(&distribution->counts);
	spill_free(&distribution->spill);
}

static int compare_counts(const void *left, const void *right)
{
	const struct series_value *a = left, *b = right;

	return COMPARE(a->series, b->series) ?: COMPARE(a->value, b->value);
}

static bool run_precedes(const struct sorted_run *a, const struct sorted_run *b)
{
	return compare_counts(vec_last(&a->page), vec_last(&b->page)) < 0;
}

static struct error *prepend(struct distribution *distribution, struct sorted_run *run,
			     struct value_count count)
{
	if (run->page.count == PAGE_COUNTS) {
		struct bytes bytes = { (const void *)run->page.items, PAGE_COUNTS * sizeof(count) };
		struct spilled page;

		TRY(spill_put(&distribution->spill, (struct bytes){ 0 }, bytes, &page));
		vec_push(&run->pages, page);
		run->page.count = 0;
	}
	vec_push(&run->page, count);
	return NULL;
}

static struct error *store_table(struct distribution *distribution)
{
	struct value_count *counts = distribution->counts.entries;
	size_t left = distribution->counts.count;
	struct sorted_run run = { 0 };
	struct error *error = NULL;

	if (!left)
		return NULL;
	qsort(counts, left, sizeof(*counts), compare_counts);
	while (left && !error)
		error = prepend(distribution, &run, counts[--left]);
	heap_push(&distribution->runs, run, run_precedes);
	table_free(&distribution->counts);
	return error;
}

static struct error *store_arrays(struct distribution *distribution)
{
	struct sorted_run run = { 0 };
	struct error *error = NULL;

	for (size_t series = distribution->series.count; series--;) {
		const struct small_values *small = &distribution->series.items[series];

		for (size_t value = small->size; value-- && !error;)
			if (small->counts[value])
				error = prepend(distribution, &run,
						(struct value_count){ { series, value },
								      small->counts[value] });
	}
	if (run.page.count)
		heap_push(&distribution->runs, run, run_precedes);
	return error;
}

static void grow_to_hold(struct distribution *distribution, struct small_values *small,
			 uint64_t value)
{
	uint32_t size = MAX(small->size, SMALL_PER_MISS);

	while (size <= value)
		size *= 2;
	if (size > ++small->misses * SMALL_PER_MISS ||
	    distribution->small_size + size > MAX_SMALL_TOTAL)
		return;
	small->counts = xrealloc(small->counts, size, sizeof(*small->counts));
	memset(small->counts + small->size, 0, (size - small->size) * sizeof(*small->counts));
	distribution->small_size += size - small->size;
	small->size = size;
}

struct error *distribution_add_rare(struct distribution *distribution, size_t series,
				    uint64_t value)
{
	struct small_values *small = &distribution->series.items[series];
	struct value_count *entry =
		table_get(&distribution->counts, &(struct series_value){ series, value });

	entry->count++;
	if (value < small->size) {
		entry->count += small->counts[value];
		small->counts[value] = 0;
	} else if (value < MAX_SMALL) {
		grow_to_hold(distribution, small, value);
	}
	return distribution->counts.count < MAX_COUNTS ? NULL : store_table(distribution);
}

struct error *distribution_sort(struct distribution *distribution)
{
	TRY(store_table(distribution));
	return store_arrays(distribution);
}

struct error *distribution_next(struct distribution *distribution, struct value_count *next)
{
	struct sorted_run *run = distribution->runs.items;

	if (!distribution->runs.count) {
		*next = (struct value_count){ 0 };
		return NULL;
	}
	*next = run->page.items[--run->page.count];
	if (!run->page.count && run->pages.count) {
		TRY(spill_take(&distribution->spill, run->pages.items[--run->pages.count],
			       run->page.items));
		run->page.count = PAGE_COUNTS;
	}
	if (run->page.count) {
		heap_replace(&distribution->runs, *run, run_precedes);
	} else {
		free_run(distribution, run);
		heap_pop(&distribution->runs, run_precedes);
	}
	return NULL;
}
