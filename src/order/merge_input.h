/*
 * One input of the merge: a source's runs, which it gives out as groups of dated pieces. While the
 * merge takes one batch of them, a job cuts the next. What a batch holds does not depend on when
 * its job runs.
 *
 * The caller reads the pieces from `piece` to `end` and advances `piece` itself. When none is left
 * it takes their bytes with merge_input_take_passed(), and then calls merge_input_refill().
 */
#pragma once

#include "base/pool.h"
#include "order/piece_cutter.h"

struct merge_input {
	const struct dated_piece *piece, *end; /* `end` has a place too */

	/* The caller's: the last output frame that it had a run in, and that run's index. */
	uint32_t frame_serial, frame_run;

	struct piece_group group; /* that the pieces belong to */

	/* private */
	const struct clock *clock;
	struct pool *pool; /* NULL if its jobs must run on the caller's thread */
	size_t batch_size;
	struct spill_fifo runs;
	uint64_t last_chunk; /* that a batch has had runs of */
	bool chunk_is_open;  /* no batch has closed it */
	size_t next_group, taken;
	unsigned current; /* the batch that the pieces are in */
	bool has_next; /* the other one has been loaded; until its job ends, that owns the cutter */
	struct pool_jobs job;
	struct piece_batch batches[2];
	struct piece_cutter cutter;
};

/* It borrows the spill, the clock and the pool. A batch takes runs until it has `batch_size`. */
struct merge_input *merge_input_new(const struct source_record *source, struct spill *spill,
				    struct clock *clock, struct pool *pool, size_t batch_size);
void merge_input_free(struct merge_input *input);

/*
 * Takes over a run, stored as its bytes and then its struct run; its serial number is its rank. All
 * of a chunk's runs must be added before more are cut.
 */
struct error *merge_input_add(struct merge_input *input, struct queued run);

static inline bool merge_input_has_piece(const struct merge_input *input)
{
	return input->piece != input->end;
}

/* Moves on to the next group, if it holds more trace. Fails if spilled trace cannot be read. */
struct error *merge_input_refill(struct merge_input *input);

/* Starts the next batch, if it lacked the runs for one until now. Fails likewise. */
struct error *merge_input_cut_ahead(struct merge_input *input);

/* Ends its job. Call it before the clock changes. */
void merge_input_wait(struct merge_input *input);

/* The bytes of the pieces that were passed since the last call, valid until a refill. */
struct bytes merge_input_take_passed(struct merge_input *input);

/* On the clock of record times: no piece that it has left began before this. */
uint64_t merge_input_earliest(const struct merge_input *input);

/* Where `piece` lies in its chunk. */
static inline uint64_t merge_input_offset(const struct merge_input *input)
{
	return input->group.window_offset + (input->piece->place & DATED_OFFSET);
}
