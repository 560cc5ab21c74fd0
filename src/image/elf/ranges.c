#include "image/elf/ranges.h"

void ranges_add(range_vec *ranges, uint64_t start, uint64_t end, uint64_t value)
{
	if (start < end)
		vec_push(ranges, (struct range){ .start = start, .end = end, .value = value });
}

static int compare_outer_first(const void *left, const void *right)
{
	const struct range *a = left, *b = right;

	return COMPARE(a->start, b->start) ?: COMPARE(b->end, a->end) ?: COMPARE(a->value, b->value);
}

/* Goes outwards from a range to the first that lasts past the address. Both count from 1. */
static size_t first_open(const range_vec *ranges, size_t number, uint64_t address)
{
	while (number && ranges->items[number - 1].end <= address)
		number = ranges->items[number - 1].outer;
	return number;
}

void ranges_index(range_vec *ranges)
{
	vec_sort(ranges, compare_outer_first);
	for (size_t i = 0; i < ranges->count; i++)
		ranges->items[i].outer = first_open(ranges, i, ranges->items[i].start);
}

const struct range *ranges_find(const range_vec *ranges, uint64_t address, uint64_t *until)
{
	size_t begun = PARTITION_POINT(i, ranges->count, ranges->items[i].start <= address);

	if (begun < ranges->count)
		*until = MIN(*until, ranges->items[begun].start);

	size_t number = first_open(ranges, begun, address);

	if (!number)
		return NULL;
	*until = MIN(*until, ranges->items[number - 1].end);
	return &ranges->items[number - 1];
}
