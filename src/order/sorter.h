/* Gives back runs or records in the order of time, chunk and arrival, in little memory. */
#pragma once

#include "order/backlog.h"

/* Set `store` and leave the rest zero. */
struct sorter {
	struct store *store;

	/* private */
	VEC(struct held) recent;   /* a heap; when full, it becomes a pile */
	VEC(struct backlog) piles; /* a heap of sorted queues, none of them empty */
	uint64_t arrivals;
};

/* Stores the two parts as the item's bytes. */
struct error *sorter_add(struct sorter *sorter, struct held item, struct bytes head,
			 struct bytes body);

/* NULL unless it holds an item of this time or earlier. */
const struct held *sorter_first(const struct sorter *sorter, uint64_t until);

/* Removes the first item, whose stored bytes pass to the caller. */
struct error *sorter_pop(struct sorter *sorter);
void sorter_free(struct sorter *sorter);
