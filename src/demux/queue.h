/*
 * An AUX queue: one CPU's or thread's buffer, as an endless run of offsets. AUX records say which
 * ranges are contiguous trace, and AUXTRACE records bring the bytes. Both ascend, and either can
 * come first or never, so each waits here for the other.
 */
#pragma once

#include "demux/chunk.h"

struct aux_record {
	int64_t start, end;
	uint64_t time;
	int32_t cpu, pid, tid;
	bool raw;
	bool lossy;	/* trace was lost after it */
	bool overwrite; /* snapshot mode: most bytes are never meant to be saved */
};

/* A slice of an AUXTRACE record's bytes. */
struct aux_bytes {
	int64_t offset;
	struct bytes bytes;
	bool last;
};

/* How far the recording has come. */
struct moment {
	uint64_t round;
	uint64_t latest;  /* the greatest time so far */
	uint64_t settled; /* no record still to come has this time or an earlier one */
};

/* Bytes that have no record yet. */
struct segment {
	int64_t next, end;
	int64_t sure_end; /* zeros from here on may be padding; the next bytes' offset will tell */
	bool last;
	struct moment arrival;
	int64_t stashed_from;
	struct stashed stashed;
};

/* Starts zeroed but for the first three. */
struct queue {
	int32_t owner; /* a CPU, or a thread */
	int32_t index; /* perf's number for it, or NONE */
	bool per_thread;
	bool watched; /* for the caller */

	/* private */
	FIFO(struct aux_record) records;
	FIFO(struct segment) segments;
	struct aux_record recent; /* the last that was taken from `records` */
	bool has_recent, has_bytes;
	int64_t placed, received; /* the ends of the bytes that were passed on, and that came */
	int64_t reached;	  /* in the first record, once it is `begun` */
	bool begun;
	struct chunk chunk; /* open for the first record if that is begun, or else for orphans */
};

void queue_add_record(struct demux *demux, struct queue *queue, const struct aux_record *record);

/* Snapshots of a ring can overlap, and be partly unwritten. */
void queue_add_bytes(struct demux *demux, struct queue *queue, struct aux_bytes slice,
		     bool snapshot, const struct moment *now);

static inline size_t queue_waiting_records(const struct queue *queue)
{
	return fifo_length(&queue->records);
}

/* Nothing waits in it, so the end of a round means nothing to it. */
static inline bool queue_is_idle(const struct queue *queue)
{
	return !fifo_length(&queue->records) && !fifo_length(&queue->segments);
}

/* Gives up on the bytes of the first record that waits. */
void queue_drop_record(struct demux *demux, struct queue *queue);

/* Stops waiting for overdue records. Returns a time that the queue's later runs all follow. */
uint64_t queue_end_round(struct demux *demux, struct queue *queue, const struct moment *now);

/* Passes on all that waits, and frees the queue. */
void queue_finish(struct demux *demux, struct queue *queue, const struct moment *now);
