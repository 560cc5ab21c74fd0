#include "order/backlog.h"

#define PAGE_ITEMS 256

struct error *backlog_push(struct backlog *backlog, struct held item)
{
	struct stored page;

	if (!backlog_first(backlog)) {
		backlog->next_item = backlog->front.count = 0;
		vec_push(&backlog->front, item);
		return NULL;
	}
	vec_push(&backlog->back, item);
	if (backlog->back.count < PAGE_ITEMS)
		return NULL;
	TRY(store_put(backlog->store, (struct bytes){ 0 },
		      (struct bytes){ (const void *)backlog->back.items,
				      backlog->back.count * sizeof(item) },
		      &page));
	vec_push(&backlog->pages, page);
	backlog->back.count = 0;
	return NULL;
}

static struct error *turn_page(struct backlog *backlog)
{
	struct stored page = backlog->pages.items[backlog->next_page++];

	if (backlog->next_page > backlog->pages.count / 2) {
		vec_remove(&backlog->pages, 0, backlog->next_page);
		backlog->next_page = 0;
	}

	size_t count = page.size / sizeof(struct held);

	TRY(store_take(backlog->store, page, vec_reserve(&backlog->front, count)));
	backlog->front.count = count;
	return NULL;
}

struct error *backlog_pop(struct backlog *backlog)
{
	if (++backlog->next_item < backlog->front.count)
		return NULL;
	backlog->next_item = backlog->front.count = 0;
	if (backlog->pages.count)
		return turn_page(backlog);
	vec_append(&backlog->front, backlog->back.items, backlog->back.count);
	backlog->back.count = 0;
	return NULL;
}

void backlog_free(struct backlog *backlog)
{
	for (const struct held *item; (item = backlog_first(backlog));) {
		store_drop(backlog->store, item->stored);
		error_free(backlog_pop(backlog));
	}
	vec_free(&backlog->front);
	vec_free(&backlog->back);
	vec_free(&backlog->pages);
}
