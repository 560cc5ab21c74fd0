/* When and where a stream can be cut, so that the shards decode exactly as the whole does. */
#pragma once

#include "base/vec.h"
#include "stream/trace.h"

/*
 * When. Between chunks, always: a decoder begins afresh with each. Within one, not while a map
 * or an exec by its thread may fall inside the piece, since only a decoder that has followed the
 * chunk knows on which side of it the thread is. A zeroed one has seen no record.
 */
struct cut_safety {
	FIFO(struct thread_change) changes; /* in the order of time */
	bool dates_sideband;
	uint64_t error; /* of the clock's fit */
};

/* Takes any record. */
void cut_safety_add(struct cut_safety *safety, const struct record *record);

/* Forgets the changes that no later piece can precede. */
void cut_safety_settle(struct cut_safety *safety, uint64_t time);

/* `tid` is the thread that runs at the cut, or NONE. */
bool cut_is_safe(const struct cut_safety *safety, const struct trace *trace,
		 const struct piece *piece, int32_t tid);

/*
 * Where, within a chunk: at a sync and the few packets after it. Both shards get these bytes. The
 * earlier counts them, and the later only picks up the flow.
 */
struct overlap {
	const uint8_t *start, *end; /* NULL for none */
	int32_t tid;		    /* that its context names, or NONE */
};

/*
 * The first overlap in the chunk's next bytes. `synced` says that they begin with a packet, as the
 * chunk's decoder sees them; it is then set for the end of the overlap, or of the bytes.
 */
struct overlap overlap_find(const struct source_record *source, struct bytes bytes, bool *synced);
