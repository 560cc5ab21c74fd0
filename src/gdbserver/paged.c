#include "gdbserver/paged.h"

static size_t page_size(const struct paged *array)
{
	return PAGE_ITEMS * array->item_size;
}

void *paged_end(struct paged *array)
{
	array->last = array->last ?: xrealloc(NULL, page_size(array), 1);
	return array->last + array->count % PAGE_ITEMS * array->item_size;
}

void paged_add(struct paged *array, size_t count)
{
	struct spilled page;

	array->count += count;
	if (array->count % PAGE_ITEMS || array->error)
		return;
	array->error = spill_put(array->spill, (struct bytes){ 0 },
				 (struct bytes){ array->last, page_size(array) }, &page);
	if (!array->error)
		vec_push(&array->pages, page);
}

static void load(struct paged *array, size_t page)
{
	array->loaded = array->loaded ?: xrealloc(NULL, page_size(array), 1);
	array->loaded_page = page;
	if (!array->error)
		array->error = spill_read(array->spill, array->pages.items[page], array->loaded);
	if (array->error)
		memset(array->loaded, 0, page_size(array));
}

const void *paged_at(struct paged *array, uint64_t index)
{
	size_t page = index / PAGE_ITEMS, offset = index % PAGE_ITEMS * array->item_size;

	if (page == array->count / PAGE_ITEMS)
		return array->last + offset;
	if (!array->loaded || array->loaded_page != page)
		load(array, page);
	return array->loaded + offset;
}

void paged_free(struct paged *array)
{
	vec_each(page, &array->pages)
		spill_drop(array->spill, *page);
	vec_free(&array->pages);
	free(array->last);
	free(array->loaded);
	error_free(array->error);
}
