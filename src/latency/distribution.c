#include "latency/distribution.h"

#define MAX_COUNTS (1 << 20)
#define SPILL_MEMORY (32 * MIB)
#define PAGE_COUNTS 512

struct sorted_run {
	VEC(struct spilled) pages; /* the last is the next to be read */
	FIFO(struct value_count) page;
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
	return compare_counts(&a->page.items[a->page.head], &b->page.items[b->page.head]) < 0;
}

/* Turns the table into a sorted run, with its first page in memory. */
static struct error *store_counts(struct distribution *distribution)
{
	struct value_count *counts = distribution->counts.entries;
	size_t left = distribution->counts.count;
	struct sorted_run run = { 0 };
	struct error *error = NULL;

	if (!left)
		return NULL;
	qsort(counts, left, sizeof(*counts), compare_counts);
	for (; left > PAGE_COUNTS && !error; left -= PAGE_COUNTS) {
		struct bytes bytes = { (const void *)(counts + left - PAGE_COUNTS),
				       PAGE_COUNTS * sizeof(*counts) };
		struct spilled page;

		error = spill_put(&distribution->spill, (struct bytes){ 0 }, bytes, &page);
		if (!error)
			vec_push(&run.pages, page);
	}
	vec_append(&run.page, counts, left);
	heap_push(&distribution->runs, run, run_precedes);
	table_free(&distribution->counts);
	return error;
}

struct error *distribution_add(struct distribution *distribution, struct value_count more)
{
	struct value_count *entry = table_get(&distribution->counts, &more.key);

	entry->count += more.count;
	return likely(distribution->counts.count < MAX_COUNTS) ? NULL : store_counts(distribution);
}

struct error *distribution_sort(struct distribution *distribution)
{
	return store_counts(distribution);
}

struct error *distribution_next(struct distribution *distribution, struct value_count *next)
{
	struct sorted_run *run = distribution->runs.items;

	if (!distribution->runs.count) {
		*next = (struct value_count){ 0 };
		return NULL;
	}
	*next = run->page.items[run->page.head++];
	if (!fifo_length(&run->page) && run->pages.count) {
		run->page.head = run->page.count = 0;
		TRY(spill_take(&distribution->spill, run->pages.items[--run->pages.count],
			       vec_reserve(&run->page, PAGE_COUNTS)));
		run->page.count = PAGE_COUNTS;
	}
	if (fifo_length(&run->page)) {
		heap_replace(&distribution->runs, *run, run_precedes);
	} else {
		free_run(distribution, run);
		heap_pop(&distribution->runs, run_precedes);
	}
	return NULL;
}
