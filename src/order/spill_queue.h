/*
 * Queues of runs or sideband records whose memory does not grow with their length: the items' bytes
 * lie in a spill, and so do all but a few of the items themselves.
 *
 * A queue owns its items' bytes until they are popped. Only the spill's I/O can fail.
 */
#pragma once

#include "base/spill.h"
#include "base/vec.h"

struct queued {
	uint64_t time;	 /* of a record, or of a run's AUX record */
	uint64_t chunk;	 /* 0 for a record */
	uint64_t serial; /* orders items that are otherwise equal */
	struct spilled bytes;

	/* Only for runs. */
	uint64_t after;
	uint64_t first_count, digest; /* in the first of a chunk; see survey_arrival() */
	int32_t queue;
	uint16_t source;
	uint16_t is_switch; /* and no run: its bytes are a struct switch_record */
};

/* First in, first out. Set `spill` and leave the rest zero. */
struct spill_fifo {
	struct spill *spill;

	/* private */
	VEC(struct queued) front, back;
	FIFO(struct spilled) pages; /* the items between the two */
	size_t next_item;
};

/* NULL when it is empty. */
static inline const struct queued *spill_fifo_first(const struct spill_fifo *fifo)
{
	return fifo->next_item < fifo->front.count ? &fifo->front.items[fifo->next_item] : NULL;
}

/* Takes over the item's bytes, even when it fails. */
struct error *spill_fifo_push(struct spill_fifo *fifo, struct queued item);
struct error *spill_fifo_pop(struct spill_fifo *fifo);
void spill_fifo_free(struct spill_fifo *fifo);

/* An external merge sort by time, chunk and arrival. Set `spill` and leave the rest zero. */
struct spill_sorter {
	struct spill *spill;

	/* private */
	VEC(struct queued) recent;     /* a heap; when full, it moves to `sorted` */
	VEC(struct spill_fifo) sorted; /* a heap of sorted queues, none of them empty */
	uint64_t arrivals;
};

/* Copies `head` and then `body` as the item's bytes, and sets its serial number. */
struct error *spill_sorter_add(struct spill_sorter *sorter, struct queued item, struct bytes head,
			       struct bytes body);

/* The least item, or NULL if there is none whose time is `until` or earlier. */
const struct queued *spill_sorter_first(const struct spill_sorter *sorter, uint64_t until);
struct error *spill_sorter_pop(struct spill_sorter *sorter);
void spill_sorter_free(struct spill_sorter *sorter);
