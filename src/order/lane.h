/* One source's chunks, in order, and the pieces of them that are next to go. */
#pragma once

#include "order/backlog.h"
#include "order/clock.h"
#include "order/scanner.h"

#define UNTIL_CHUNK_ENDS UINT64_MAX

/* This many bytes can be loaded from the start of any piece. */
#define LANE_SLACK 64

struct dated_piece {
	uint64_t turn;	      /* what it is merged by: its `time`, unless that is only a bound */
	uint64_t time, until; /* its bounds */
	uint16_t size;	      /* with PIECE_PAUSES */
	bool first, last;     /* of its chunk */
	bool stale;	      /* its time is only the last that its source had before a restart */
};

struct lane {
	/* The next piece, or NULL; its bytes; and its chunk. */
	const struct dated_piece *piece;
	const uint8_t *bytes;
	struct run chunk;
	uint64_t rank; /* among pieces whose turns are equal */

	uint32_t batch_serial, batch_run; /* where its run is, if the batch is still that one */

	/* private */
	struct clock *clock;
	struct backlog runs;
	struct scanner scanner;
	size_t next_cut;
	VEC(struct dated_piece) pieces;
	byte_vec window;
	uint64_t window_offset,
		position; /* in the chunk: of the window, and of what is not yet cut */
	bool wraps, commits_at_once, chunk_is_open;
	struct dating {
		uint64_t time;
		bool restarted; /* no timestamp has come since trace started or was lost */
		bool adrift; /* the chunk's timestamps are absent, or contradict its AUX records */
	} dating;
};

struct lane *lane_new(const struct source_record *source, struct store *store, struct clock *clock);
void lane_free(struct lane *lane);

/*
 * A run is stored as its bytes and then its header, and its serial number is its rank. All of a
 * chunk's runs must be added before the next lane_refill().
 */
struct error *lane_add(struct lane *lane, struct held run);

/* Cuts more pieces, if there are any, once the last have gone. */
struct error *lane_refill(struct lane *lane);

/* Moves past the piece. */
static inline struct error *lane_advance(struct lane *lane)
{
	lane->bytes += lane->piece->size & PIECE_MAX_SIZE;
	if (unlikely(lane->piece++ == vec_last(&lane->pieces)))
		return lane_refill(lane);
	return NULL;
}

/* Where the piece lies in its chunk. */
static inline uint64_t lane_offset(const struct lane *lane)
{
	return lane->window_offset + (size_t)(lane->bytes - lane->window.items);
}
