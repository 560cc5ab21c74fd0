#include "order/sorter.h"

#include "base/heap.h"

#define PILE_ITEMS 32768

static bool item_precedes(const struct held *a, const struct held *b)
{
	if (a->time != b->time)
		return a->time < b->time;
	return a->chunk != b->chunk ? a->chunk < b->chunk : a->serial < b->serial;
}

static bool pile_precedes(const struct backlog *a, const struct backlog *b)
{
	return item_precedes(backlog_first(a), backlog_first(b));
}

static struct error *pile_up(struct sorter *sorter)
{
	struct backlog pile = { .store = sorter->store };
	struct error *error = NULL;

	while (sorter->recent.count && !error) {
		error = backlog_push(&pile, sorter->recent.items[0]);
		heap_pop(&sorter->recent, item_precedes);
	}
	heap_push(&sorter->piles, pile, pile_precedes);
	return error;
}

struct error *sorter_add(struct sorter *sorter, struct held item, struct bytes head,
			 struct bytes body)
{
	TRY(store_put(sorter->store, head, body, &item.stored));
	item.serial = sorter->arrivals++;
	heap_push(&sorter->recent, item, item_precedes);
	return sorter->recent.count < PILE_ITEMS ? NULL : pile_up(sorter);
}

static bool is_recent_first(const struct sorter *sorter)
{
	return sorter->recent.count &&
	       (!sorter->piles.count ||
		item_precedes(sorter->recent.items, backlog_first(sorter->piles.items)));
}

const struct held *sorter_first(const struct sorter *sorter, uint64_t until)
{
	const struct held *first = is_recent_first(sorter) ? sorter->recent.items
				   : sorter->piles.count   ? backlog_first(sorter->piles.items)
							   : NULL;

	return first && first->time <= until ? first : NULL;
}

struct error *sorter_pop(struct sorter *sorter)
{
	if (is_recent_first(sorter)) {
		heap_pop(&sorter->recent, item_precedes);
		return NULL;
	}

	struct backlog *pile = sorter->piles.items;
	struct error *error = backlog_pop(pile);

	if (backlog_first(pile)) {
		heap_replace(&sorter->piles, *pile, pile_precedes);
	} else {
		backlog_free(pile);
		heap_pop(&sorter->piles, pile_precedes);
	}
	return error;
}

void sorter_free(struct sorter *sorter)
{
	vec_each(item, &sorter->recent)
		store_drop(sorter->store, item->stored);
	vec_each(pile, &sorter->piles)
		backlog_free(pile);
	vec_free(&sorter->recent);
	vec_free(&sorter->piles);
}
