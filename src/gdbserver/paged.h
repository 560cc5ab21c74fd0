/* An array that only grows, and is kept in a spill but for its last page and one that is read. */
#pragma once

#include "base/spill.h"

#define PAGE_ITEMS ((size_t)1 << 14)

/* Set the first two members and leave the rest zero. */
struct paged {
	struct spill *spill;
	size_t item_size;
	uint64_t count;
	struct error *error; /* the first failure of the spill, whose page then reads as zeros */

	/* private */
	VEC(struct spilled) pages;
	uint8_t *last, *loaded;
	size_t loaded_page;
};

/* Where the next items go: there is room for paged_room() of them. Count them with paged_add(). */
void *paged_end(struct paged *array);
void paged_add(struct paged *array, size_t count);

static inline size_t paged_room(const struct paged *array)
{
	return PAGE_ITEMS - array->count % PAGE_ITEMS;
}

/* An item that has been added, among the rest of its page. Valid until the next call. */
const void *paged_at(struct paged *array, uint64_t index);
void paged_free(struct paged *array);
