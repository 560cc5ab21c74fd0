/* A queue of runs or records. Only its two ends are at hand: the rest lies in the store, in pages.
 */
#pragma once

#include "order/store.h"

struct held {
	uint64_t time;	 /* of a record, or of a run's AUX record */
	uint64_t chunk;	 /* 0 for a record */
	uint64_t serial; /* decides between equals */
	struct stored stored;

	/* Only for runs. */
	uint64_t after;
	int32_t queue;
	uint16_t source, unused;
};

/* Set `store` and leave the rest zero. */
struct backlog {
	struct store *store;

	/* private */
	VEC(struct held) front, back;
	VEC(struct stored) pages;
	size_t next_item, next_page;
};

/* NULL when it is empty. */
static inline const struct held *backlog_first(const struct backlog *backlog)
{
	return backlog->next_item < backlog->front.count ? &backlog->front.items[backlog->next_item]
							 : NULL;
}

/* Takes over the item's stored bytes, even when it fails. */
struct error *backlog_push(struct backlog *backlog, struct held item);

/* Removes the first item, whose stored bytes pass to the caller. */
struct error *backlog_pop(struct backlog *backlog);
void backlog_free(struct backlog *backlog);
