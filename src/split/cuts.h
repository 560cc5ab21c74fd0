/* When and where a stream can be cut, so that the shards decode exactly as the whole does. */
#pragma once

#include "base/table.h"
#include "stream/trace.h"

/*
 * When. While a change of mappings may fall inside a piece, only a decoder that has followed the
 * trace knows on which side of it a thread is, so no new decoder can take over.
 */
struct cut_safety {
	uint64_t last_change;

	/* Per thread: the queues, and how many of them may still bring trace from before it. */
	struct table queues;
	size_t lagging;
};

void cut_safety_init(struct cut_safety *safety);
void cut_safety_free(struct cut_safety *safety);

/* Takes any record. */
void cut_safety_add_record(struct cut_safety *safety, const struct record *record);

/*
 * A thread's queue has reached this record time. Only for per-thread recordings, where a CPU that
 * is never used keeps the stream's own time from being settled.
 */
void cut_safety_add_queue(struct cut_safety *safety, int32_t queue, uint64_t time);

/* `settled` is a record time that no piece from here on precedes. */
static inline bool cut_is_safe(const struct cut_safety *safety, uint64_t settled)
{
	return safety->last_change <= settled || (safety->queues.count && !safety->lagging);
}

/*
 * Where, within a chunk: at an overlap, which is a sync and the few packets after it. Both shards
 * get these bytes. The earlier counts them, and the later only picks up the flow.
 *
 * Returns the first overlap in the chunk's next bytes, or no bytes. `synced` carries the search
 * from one call to the next; it is false at first, and whenever bytes have been passed over.
 */
struct bytes overlap_find(const struct source_record *source, struct bytes bytes, bool *synced);
