/* One source's chunks, in order, and the pieces of them that are next to go. */
#pragma once

#include "order/backlog.h"
#include "order/clock.h"
#include "order/scanner.h"

#define UNTIL_CHUNK_ENDS UINT64_MAX

struct dated_piece {
	uint64_t time;		  /* what it is merged by: `from`, unless it borrows a later time */
	uint64_t from, until;	  /* its bounds */
	uint32_t at;		  /* where its bytes are in the lane's window */
	uint16_t size;		  /* with PIECE_PAUSES */
	bool first : 1, last : 1; /* of its chunk */
	bool stale : 1; /* its time is only the last that its source had before a restart */
};

struct lane {
	/* The pieces that have been cut and have not gone, which the user moves past; their chunk.
	 */
	const struct dated_piece *piece, *end;
	struct run chunk;
	uint64_t rank; /* among pieces whose times are equal */

	uint32_t batch_serial, batch_run; /* where its run is, if the batch is still that one */

	/* private */
	struct clock *clock;
	struct backlog runs;
	struct scanner scanner;
	size_t next_cut;
	VEC(struct dated_piece) pieces;
	byte_vec window;
	size_t taken; /* bytes of the window */
	uint64_t window_offset,
		position; /* in the chunk: of the window, and of what is not yet cut */
	bool wraps, commits_at_once, chunk_is_open;
	struct dating {
		uint64_t time;
		uint64_t witnessed; /* the last timestamp's time, or the start of the chunk */
		bool restarted;	    /* no timestamp has come since trace started or was lost */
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

static inline bool lane_has_piece(const struct lane *lane)
{
	return lane->piece != lane->end;
}

/* Once it has no piece: cuts more, if there are any. */
struct error *lane_refill(struct lane *lane);

/* The bytes of the pieces that have gone since the last call, valid until a refill. */
struct bytes lane_take_passed(struct lane *lane);

/* Where the piece lies in its chunk. */
static inline uint64_t lane_offset(const struct lane *lane)
{
	return lane->window_offset + lane->piece->at;
}
