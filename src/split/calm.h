/*
 * Says when a new decoder can take over. While a change of mappings may fall inside a piece, only a
 * decoder that has followed the trace knows on which side of it a thread is.
 */
#pragma once

#include "base/table.h"
#include "stream/trace.h"

struct calm {
	uint64_t last_change;

	/* Per thread: the queues whose next trace may precede that change. */
	struct table queues;
	size_t lagging;
};

void calm_init(struct calm *calm);
void calm_free(struct calm *calm);

/* Takes any record. */
void calm_note_record(struct calm *calm, const struct record *record);

/* For per-thread recordings, where a CPU that is never used keeps time from being settled. */
void calm_note_queue(struct calm *calm, int32_t queue, uint64_t time);

/* `settled` is a record time that no piece from here on precedes. */
static inline bool calm_holds(const struct calm *calm, uint64_t settled)
{
	return calm->last_change <= settled || (calm->queues.count && !calm->lagging);
}
