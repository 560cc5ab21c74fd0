/*
 * Cuts one source's chunks into dated pieces, a batch of runs at a time. How the runs are divided
 * among batches does not change the pieces.
 */
#pragma once

#include "order/clock.h"
#include "order/spill_queue.h"
#include "order/timestamp_scan.h"

#define MAX_SPAN (PIECE_BORROWED - 2)

/* In a dated piece's `place`, above its offset. */
enum {
	DATED_FIRST = 1 << 24, /* of its chunk */
	DATED_LAST = 1 << 25,
	DATED_PAUSES = 1 << 26,
	DATED_STALE = 1 << 27, /* nothing dates it: it has its source's time before a restart */
	DATED_OFFSET = DATED_FIRST - 1,
};

struct dated_piece {
	uint64_t time; /* what it is merged by */
	uint32_t span; /* as in a struct piece */
	/* Where its bytes begin in the batch's window; they end at the next one's. */
	uint32_t place;
};

static inline uint16_t dated_piece_size(const struct dated_piece *piece)
{
	return (uint16_t)(piece[1].place - piece[0].place);
}

struct loaded_run {
	struct queued queued; /* its serial number is its rank */
	struct run header;
	size_t end; /* of its bytes in the window */
	bool opens; /* a chunk */
};

/* Consecutive pieces of one chunk. */
struct piece_group {
	size_t first, end; /* in the batch's pieces; the one at `end` has only a place */
	struct run chunk;
	uint64_t window_offset; /* added to a place's offset, it gives that in the chunk */
	uint64_t rank;		/* orders pieces whose times are equal */
	uint64_t until;		/* if the last piece is PIECE_OPEN: when it ends, or UINT64_MAX */
	uint64_t later;		/* no later piece of the source began before this record time */
};

struct piece_batch {
	/* The caller adds the runs, and their bytes to the window. */
	byte_vec window;
	VEC(struct loaded_run) runs;
	bool closes;	     /* the last chunk has no more runs */
	uint64_t next_count; /* and this is the first timestamp of the one after it, or 0 */

	VEC(struct dated_piece) pieces;
	VEC(struct piece_group) groups;
};

/* All of it is private. */
struct piece_cutter {
	struct clock *clock;
	struct piece_batch *batch;
	size_t next_run, loaded; /* in the batch: its runs and bytes that have been reached */
	struct timestamp_scan scan;
	size_t next_cut, line;
	struct piece_group group; /* that is being cut */
	uint64_t position;	  /* in the chunk, of the first byte that is in no piece yet */
	bool commits_at_once, chunk_is_open, chunk_has_piece, chunk_is_scanned;

	uint64_t time;	     /* of the next piece */
	uint64_t last_stamp; /* the last timestamp's time, or the start of the chunk */
	bool restarted;	     /* no timestamp has come since trace started or was lost */
	bool undated;	     /* the chunk's timestamps are absent, or contradict its AUX records */
};

/* It borrows the clock, and must not move once made. */
void piece_cutter_init(struct piece_cutter *cutter, const struct source_record *source,
		       struct clock *clock);
void piece_cutter_free(struct piece_cutter *cutter);

/* Empties a batch, and puts in its window the bytes that the last one, another, has left uncut. */
void piece_cutter_begin(struct piece_cutter *cutter, struct piece_batch *batch);

/* Cuts all the pieces of that batch which later runs cannot change. */
void piece_cutter_cut(struct piece_cutter *cutter);

void piece_batch_free(struct piece_batch *batch);
