/*
 * One input of the merge: a source's chunks, which it cuts into dated pieces a few at a time.
 *
 * The caller reads the pieces from `piece` to `end` and advances `piece` itself. When none is left
 * it takes their bytes with merge_input_take_passed(), and then calls merge_input_refill().
 */
#pragma once

#include "base/pool.h"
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
	/* Where its bytes begin in the input's window; they end at the next one's. */
	uint32_t place;
};

static inline uint16_t dated_piece_size(const struct dated_piece *piece)
{
	return (uint16_t)(piece[1].place - piece[0].place);
}

struct merge_input {
	const struct dated_piece *piece, *end; /* `end` has a place too */
	struct run chunk;		       /* that they belong to */
	uint64_t until; /* if the last of them is PIECE_OPEN: when it ends, or UINT64_MAX */
	uint64_t rank;	/* orders pieces whose times are equal */

	/* The caller's: the last output frame that it had a run in, and that run's index. */
	uint32_t frame_serial, frame_run;

	/* private */
	struct clock *clock;
	struct pool *pool;
	struct pool_jobs scan_job; /* between refills it owns `scan`, and reads the window */
	struct spill_fifo runs;
	struct timestamp_scan scan;
	size_t next_cut, line;
	VEC(struct dated_piece) pieces;
	byte_vec window;	/* the part of the chunk that is in memory */
	size_t taken;		/* bytes of the window */
	uint64_t window_offset; /* in the chunk */
	uint64_t position;	/* in the chunk, of the first byte that is in no piece yet */
	bool commits_at_once, chunk_is_open, chunk_is_scanned;

	uint64_t time;	     /* of the next piece */
	uint64_t last_stamp; /* the last timestamp's time, or the start of the chunk */
	bool restarted;	     /* no timestamp has come since trace started or was lost */
	bool undated;	     /* the chunk's timestamps are absent, or contradict its AUX records */
};

/*
 * It borrows the spill, the clock and the pool. With a pool, which takes more memory, it scans
 * ahead of its pieces there.
 */
struct merge_input *merge_input_new(const struct source_record *source, struct spill *spill,
				    struct clock *clock, struct pool *pool);
void merge_input_free(struct merge_input *input);

/*
 * Takes over a run, stored as its bytes and then its struct run; its serial number is its rank. All
 * of a chunk's runs must be added before the next refill.
 */
struct error *merge_input_add(struct merge_input *input, struct queued run);

static inline bool merge_input_has_piece(const struct merge_input *input)
{
	return input->piece != input->end;
}

/* Cuts more pieces, if it holds more trace. Fails if spilled trace cannot be read back. */
struct error *merge_input_refill(struct merge_input *input);

/* The bytes of the pieces that were passed since the last call, valid until a refill. */
struct bytes merge_input_take_passed(struct merge_input *input);

/* On the clock of record times: no piece that it has left began before this. */
uint64_t merge_input_earliest(const struct merge_input *input);

/* Where `piece` lies in its chunk. */
static inline uint64_t merge_input_offset(const struct merge_input *input)
{
	return input->window_offset + (input->piece->place & DATED_OFFSET);
}
