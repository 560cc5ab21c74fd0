#include "order/merge.h"

#include "order/heap.h"

/* Among equal times, as when timestamps are stuck, the order of the AUX records decides. */
static inline bool lane_precedes(const struct contender *a, const struct contender *b)
{
	if (unlikely(a->time == b->time && a->before == b->before))
		return a->lane->chunk.source < b->lane->chunk.source;
	return (a->time < b->time) | ((a->time == b->time) & (a->before < b->before));
}

static bool record_precedes(const struct held_record *a, const struct held_record *b)
{
	return a->time != b->time ? a->time < b->time : a->arrival < b->arrival;
}

static struct contender contender_of(struct lane *lane)
{
	return (struct contender){ lane->piece.time, lane->chunk.before, lane };
}

struct error *merge_add_record(struct merge *merge, const struct frame *frame, uint64_t time)
{
	struct frame_header header = { frame->type, frame->flags, (uint32_t)frame->payload.size };
	struct held_record record = { .time = time, .arrival = merge->arrivals++ };

	TRY(store_put(merge->store, (struct bytes){ (const void *)&header, sizeof(header) },
		      frame->payload, &record.stored));
	heap_push(&merge->sideband, record, record_precedes);
	return NULL;
}

struct error *merge_wake(struct merge *merge, struct lane *lane)
{
	if (lane->has_piece)
		return NULL;
	TRY(lane_advance(lane));
	if (lane->has_piece)
		heap_push(&merge->lanes, contender_of(lane), lane_precedes);
	return NULL;
}

static bool has_record_by(const struct merge *merge, uint64_t time)
{
	return merge->sideband.count && merge->sideband.items[0].time <= time;
}

static struct error *write_records(struct merge *merge, uint64_t until)
{
	batch_flush(&merge->batch, merge->out);
	while (has_record_by(merge, until)) {
		struct stored stored = merge->sideband.items[0].stored;
		struct frame_header header;
		struct bytes bytes;

		heap_pop(&merge->sideband, record_precedes);
		TRY(store_take(merge->store, stored, &bytes));
		memcpy(&header, bytes.data, sizeof(header));
		frame_copy(merge->out,
			   &(struct frame){ header.type,
					    header.flags,
					    { bytes.data + sizeof(header), header.size } });
	}
	return NULL;
}

/* The record time that no piece precedes, from the next one on. */
static uint64_t settled_time(struct merge *merge, uint64_t floor)
{
	uint64_t settled = merge->lanes.items[0].lane->chunk.after;

	if (merge->clock->timebase.dates_sideband)
		return merge->time;

	/* Without timestamps, a later piece may have run earlier than this one. */
	if (!clock_uses_timestamps(merge->clock)) {
		vec_each(contender, &merge->lanes)
			settled = MIN(settled, contender->lane->chunk.after);
		settled = MIN(settled, floor);
	}
	return merge->settled = MAX(merge->settled, settled);
}

static inline struct error *write_piece(struct merge *merge, struct lane *lane, uint64_t floor)
{
	const struct timebase_record *timebase = &merge->clock->timebase;
	uint64_t time = timebase->timebase == TIMEBASE_NONE ? 0 : lane->piece.time;
	uint64_t until =
		MIN(timebase->dates_sideband ? lane->piece.until : UINT64_MAX, lane->chunk.before);
	uint64_t horizon = add_saturating(until, merge_lead(merge->clock));

	if (unlikely(has_record_by(merge, horizon)))
		TRY(write_records(merge, horizon));
	merge->late += time < merge->time && lane->piece.size;
	merge->time = MAX(merge->time, time);
	if (unlikely(!batch_has_room(&merge->batch, merge->time)))
		batch_flush(&merge->batch, merge->out);
	if (unlikely(batch_is_empty(&merge->batch)))
		merge->batch.header.settled = settled_time(merge, floor);
	batch_add(&merge->batch, lane, merge->time);
	return NULL;
}

struct error *merge_release(struct merge *merge, uint64_t frontier, uint64_t floor)
{
	size_t ended = 0; /* lanes whose open chunk ended by the frontier */

	vec_each(contender, &merge->lanes)
		ended += contender->lane->chunk.before <= frontier;
	while (ended && !merge->out->error) {
		struct lane *lane = merge->lanes.items[0].lane;

		TRY(write_piece(merge, lane, floor));
		ended -= lane->chunk.before <= frontier;
		TRY(lane_advance(lane));
		if (likely(lane->has_piece)) {
			ended += lane->chunk.before <= frontier;
			heap_replace(&merge->lanes, contender_of(lane), lane_precedes);
		} else {
			heap_pop(&merge->lanes, lane_precedes);
		}
	}
	/* While a lane waits, its next piece decides where the next record goes. */
	return write_records(merge, merge->lanes.count ? 0 : frontier);
}

void merge_free(struct merge *merge)
{
	vec_each(record, &merge->sideband)
		store_drop(merge->store, record->stored);
	vec_free(&merge->sideband);
	vec_free(&merge->lanes);
	batch_free(&merge->batch);
}
