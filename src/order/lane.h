/* One source's chunks, in order, and the piece of them that is next to go. */
#pragma once

#include "order/clock.h"
#include "order/scanner.h"
#include "order/store.h"

/* A run that waits in the store, as its header and then its bytes. */
struct waiting_run {
	uint64_t chunk, after, before;
	struct stored stored;
};

struct dated_piece {
	const uint8_t *bytes; /* LANE_SLACK more can be loaded */
	uint32_t size;
	uint64_t offset; /* in its chunk */
	uint64_t time,
		until; /* its bounds; `until` is UINT64_MAX when only the chunk's end gives one */
	bool first, last, pauses;
};

#define LANE_SLACK 32

struct lane {
	struct run chunk;	  /* the header of the open chunk */
	struct dated_piece piece; /* valid while `has_piece` */
	bool has_piece;
	uint32_t batch_serial, batch_run; /* where its run is, if the batch is still that one */

	/* private */
	struct store *store;
	struct clock *clock;
	VEC(struct waiting_run) runs;
	size_t next_run, next_cut;
	struct scanner scanner;
	byte_vec window;
	uint64_t window_offset, position; /* in the chunk */
	bool wraps, commits_at_once;
	bool restarted; /* no timestamp has come since trace started or was lost */
	uint64_t time;
};

struct lane *lane_new(const struct source_record *source, struct store *store, struct clock *clock);
void lane_free(struct lane *lane);

/* All of a chunk's runs must be added before the next lane_advance(). */
void lane_add(struct lane *lane, struct waiting_run run);

/* Cuts the next piece, if there is one. The last piece's bytes die. */
struct error *lane_advance(struct lane *lane);
