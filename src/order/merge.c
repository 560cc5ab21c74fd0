#include "order/merge.h"

#include "base/heap.h"

void merge_init(struct merge *merge, struct output *out, struct store *store,
		const struct clock *clock)
{
	*merge = (struct merge){ .out = out, .clock = clock, .sideband.store = store };
}

/* One wide comparison takes no branch. */
static inline bool lane_precedes(const struct contender *a, const struct contender *b)
{
	return ((unsigned __int128)a->time << 64 | a->rank) <
	       ((unsigned __int128)b->time << 64 | b->rank);
}

static inline struct contender contender_of(struct lane *lane)
{
	return (struct contender){ lane->piece->time, lane->rank, lane };
}

struct error *merge_add_record(struct merge *merge, const struct frame *frame, uint64_t time)
{
	struct frame_header header = { frame->type, frame->flags, (uint32_t)frame->payload.size };

	merge->record_due = 0;
	return sorter_add(&merge->sideband, (struct held){ .time = time },
			  (struct bytes){ (const void *)&header, sizeof(header) }, frame->payload);
}

struct error *merge_wake(struct merge *merge, struct lane *lane)
{
	if (lane_has_piece(lane))
		return NULL;
	TRY(lane_refill(lane));
	if (lane_has_piece(lane))
		heap_push(&merge->lanes, contender_of(lane), lane_precedes);
	return NULL;
}

void merge_flush(struct merge *merge)
{
	batch_flush(&merge->batch, merge->out);
}

static struct error *write_record(struct merge *merge, struct stored stored)
{
	uint8_t *bytes = vec_reserve(&merge->record, stored.size);
	struct frame_header header;

	TRY(sorter_pop(&merge->sideband));
	TRY(store_take(merge->sideband.store, stored, bytes));
	memcpy(&header, bytes, sizeof(header));

	/* These come by the thousand, and mean the same when they go ahead of a whole frame. */
	if (header.type != FRAME_SWITCH && header.type != FRAME_EXIT)
		merge_flush(merge);
	frame_copy(merge->out, &(struct frame){ header.type,
						header.flags,
						{ bytes + sizeof(header), header.size } });
	return NULL;
}

static struct error *write_records(struct merge *merge, uint64_t until)
{
	const struct held *record;

	while ((record = sorter_first(&merge->sideband, until)))
		TRY(write_record(merge, record->stored));
	record = sorter_first(&merge->sideband, UINT64_MAX);
	merge->record_due =
		record ? subtract_saturating(record->time, merge_lead(merge->clock)) : UINT64_MAX;
	return NULL;
}

/* The record time that no piece precedes, from the next one on. */
static uint64_t settled_time(struct merge *merge, uint64_t floor)
{
	uint64_t settled = merge->lanes.items[0].lane->chunk.after;
	bool dated = merge->clock->timebase.dates_sideband;

	/* Unless timestamps tell, a later piece may have run earlier than this one; or borrow its
	 * time. */
	if (dated || !clock_uses_timestamps(merge->clock) ||
	    merge->time == merge->batch.header.time) {
		vec_each(contender, &merge->lanes)
			settled = MIN(settled, contender->lane->chunk.after);
		settled = MIN(settled, floor);
	}
	if (dated)
		settled = MAX(settled, subtract_saturating(merge->time, MAX_SPAN));
	return merge->settled = MAX(merge->settled, settled);
}

static inline struct error *write_piece(struct merge *merge, struct lane *lane, uint64_t floor)
{
	const struct dated_piece *piece = lane->piece;
	uint64_t until = merge->clock->timebase.dates_sideband ? piece->until : UINT64_MAX;

	until = MIN(until, lane->chunk.before);
	if (unlikely(until >= merge->record_due))
		TRY(write_records(merge, add_saturating(until, merge_lead(merge->clock))));
	if (unlikely(piece->time < merge->time))
		merge->late += piece->size & PIECE_MAX_SIZE && !piece->stale;
	if (merge->clock->timebase.timebase != TIMEBASE_NONE)
		merge->time = MAX(merge->time, piece->time);
	if (unlikely(!batch_has_room(&merge->batch, merge->time))) {
		merge_flush(merge);
		batch_start(&merge->batch, merge->time, settled_time(merge, floor));
	}
	batch_add(&merge->batch, lane, merge->time);
	return NULL;
}

/* Whether the lane's chunk cannot begin until more of another's has gone. */
static bool must_wait(const struct lane *lane, const struct lane *other)
{
	if (other->chunk.source == lane->chunk.source && !other->piece->first)
		return true;

	/* A chunk with no timestamp has only its AUX record to place it. */
	return lane->piece->stale && other->chunk.before < lane->chunk.before;
}

/* If the first lane must wait, moves it behind the one that it waits for. */
static bool give_way(struct merge *merge)
{
	struct lane *lane = merge->lanes.items[0].lane;

	if (!lane->piece->stale && !merge->lanes_share_sources)
		return false;
	vec_each(other, &merge->lanes) {
		if (must_wait(lane, other->lane)) {
			struct contender behind = { other->time, other->rank + 1, lane };

			heap_replace(&merge->lanes, behind, lane_precedes);
			return true;
		}
	}
	return false;
}

/* For the first lane, once its pieces have gone. `ended` counts it if its chunk ended in time. */
static struct error *refill(struct merge *merge, uint64_t frontier, size_t *ended)
{
	struct lane *lane = merge->lanes.items[0].lane;

	*ended -= lane->chunk.before <= frontier;
	batch_collect(&merge->batch, lane);

	struct error *error = lane_refill(lane);

	if (!lane_has_piece(lane)) {
		heap_pop(&merge->lanes, lane_precedes);
		return error;
	}
	*ended += lane->chunk.before <= frontier;
	heap_replace(&merge->lanes, contender_of(lane), lane_precedes);
	return merge->out->error ? error_status(STATUS_FAILED) : NULL;
}

struct error *merge_release(struct merge *merge, uint64_t frontier, uint64_t floor)
{
	size_t ended = 0; /* lanes whose open chunk ended by the frontier */

	vec_each(contender, &merge->lanes)
		ended += contender->lane->chunk.before <= frontier;
	while (ended) {
		struct lane *lane = merge->lanes.items[0].lane;

		if (unlikely(lane->piece->first) && give_way(merge))
			continue;
		TRY(write_piece(merge, lane, floor));
		lane->piece++;
		if (likely(lane_has_piece(lane)))
			heap_replace(&merge->lanes, contender_of(lane), lane_precedes);
		else
			TRY(refill(merge, frontier, &ended));
	}
	/* While a lane waits, its next piece decides where the next record goes. */
	return merge->lanes.count ? NULL : write_records(merge, frontier);
}

void merge_free(struct merge *merge)
{
	sorter_free(&merge->sideband);
	vec_free(&merge->record);
	vec_free(&merge->lanes);
	batch_free(&merge->batch);
}
