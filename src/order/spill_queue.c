#include "order/spill_queue.h"

#include "base/vec.h"

#define PAGE_ITEMS 128
#define RECENT_ITEMS 8192

struct error *spill_fifo_push(struct spill_fifo *fifo, struct queued item)
{
	struct spilled page;

	if (!spill_fifo_first(fifo)) {
		fifo->next_item = fifo->front.count = 0;
		vec_push(&fifo->front, item);
		return NULL;
	}
	vec_push(&fifo->back, item);
	if (fifo->back.count < PAGE_ITEMS)
		return NULL;
	TRY(spill_put(
		fifo->spill, (struct bytes){ 0 },
		(struct bytes){ (const void *)fifo->back.items, fifo->back.count * sizeof(item) },
		&page));
	vec_push(&fifo->pages, page);
	fifo->back.count = 0;
	return NULL;
}

struct error *spill_fifo_pop(struct spill_fifo *fifo)
{
	if (++fifo->next_item < fifo->front.count)
		return NULL;
	fifo->next_item = fifo->front.count = 0;
	if (!fifo_length(&fifo->pages)) {
		vec_append(&fifo->front, fifo->back.items, fifo->back.count);
		fifo->back.count = 0;
		return NULL;
	}

	struct spilled page = *fifo_front(&fifo->pages);

	fifo_pop(&fifo->pages);
	TRY(spill_take(fifo->spill, page, vec_reserve(&fifo->front, PAGE_ITEMS)));
	fifo->front.count = PAGE_ITEMS;
	return NULL;
}

void spill_fifo_free(struct spill_fifo *fifo)
{
	for (const struct queued *item; (item = spill_fifo_first(fifo));) {
		spill_drop(fifo->spill, item->bytes);
		error_free(spill_fifo_pop(fifo));
	}
	vec_free(&fifo->front);
	vec_free(&fifo->back);
	vec_free(&fifo->pages);
}

static bool item_precedes(const struct queued *a, const struct queued *b)
{
	if (a->time != b->time)
		return a->time < b->time;
	return a->chunk != b->chunk ? a->chunk < b->chunk : a->serial < b->serial;
}

static bool fifo_precedes(const struct spill_fifo *a, const struct spill_fifo *b)
{
	return item_precedes(spill_fifo_first(a), spill_fifo_first(b));
}

static struct error *sort_recent(struct spill_sorter *sorter)
{
	struct spill_fifo fifo = { .spill = sorter->spill };
	struct error *error = NULL;

	while (sorter->recent.count && !error) {
		error = spill_fifo_push(&fifo, sorter->recent.items[0]);
		heap_pop(&sorter->recent, item_precedes);
	}
	heap_push(&sorter->sorted, fifo, fifo_precedes);
	return error;
}

struct error *spill_sorter_add(struct spill_sorter *sorter, struct queued item, struct bytes head,
			       struct bytes body)
{
	TRY(spill_put(sorter->spill, head, body, &item.bytes));
	item.serial = sorter->arrivals++;
	heap_push(&sorter->recent, item, item_precedes);
	return sorter->recent.count < RECENT_ITEMS ? NULL : sort_recent(sorter);
}

static bool is_recent_first(const struct spill_sorter *sorter)
{
	return sorter->recent.count &&
	       (!sorter->sorted.count ||
		item_precedes(sorter->recent.items, spill_fifo_first(sorter->sorted.items)));
}

const struct queued *spill_sorter_first(const struct spill_sorter *sorter, uint64_t until)
{
	const struct queued *first = is_recent_first(sorter) ? sorter->recent.items
				     : sorter->sorted.count ? spill_fifo_first(sorter->sorted.items)
							    : NULL;

	return first && first->time <= until ? first : NULL;
}

struct error *spill_sorter_pop(struct spill_sorter *sorter)
{
	if (is_recent_first(sorter)) {
		heap_pop(&sorter->recent, item_precedes);
		return NULL;
	}

	struct spill_fifo *fifo = sorter->sorted.items;
	struct error *error = spill_fifo_pop(fifo);

	if (spill_fifo_first(fifo)) {
		heap_replace(&sorter->sorted, *fifo, fifo_precedes);
	} else {
		spill_fifo_free(fifo);
		heap_pop(&sorter->sorted, fifo_precedes);
	}
	return error;
}

void spill_sorter_free(struct spill_sorter *sorter)
{
	vec_each(item, &sorter->recent)
		spill_drop(sorter->spill, item->bytes);
	vec_each(fifo, &sorter->sorted)
		spill_fifo_free(fifo);
	vec_free(&sorter->recent);
	vec_free(&sorter->sorted);
}
