/* The state of decoding one stream. Call these while no job runs. */
#pragma once

#include "base/pool.h"
#include "decode/engine/source.h"
#include "decode/schedule/batch_writer.h"

/* What one thread keeps from job to job. */
struct decode_worker {
	struct address_cache addresses;
	struct worker_tables *tables; /* NULL until its first job */
	struct path_queue audit;
};

struct decode_context {
	enum engine_choice choice;
	uint32_t max_blocks;
	bool dates_sideband;

	struct machine machine;
	struct memory memory;
	struct block_cache block_cache;
	VEC(struct source *) sources; /* by ID, with holes */
	struct pool pool;
	/* One for each of the pool's, and one for jobs out of turn. */
	struct decode_worker *workers;

	struct batch_writer writer;
	bool needs_reset;
	struct losses losses;
};

/* The caller sets the first two fields, and waits for the writer before it is freed. */
void decode_context_init(struct decode_context *context, struct image_cache *image_cache,
			 struct output *out, unsigned threads);
void decode_context_free(struct decode_context *context);

/* The source with this ID. One that was never described has an unknown protocol. */
struct source *decode_context_source(struct decode_context *context, uint16_t id);

/*
 * Readies an empty buffer for a worker's job; a worker may call it for itself. The buffers of one
 * worker must be written in the order in which it filled them.
 */
struct worker_context decode_context_worker(struct decode_context *context, unsigned worker,
					    struct flow_buffer *buffer);

/* For when what an address means has changed in a way that views do not show. */
void decode_context_forget_addresses(struct decode_context *context);

/* Applies the kernel's patches up to this time, and resets the block cache if it is full. */
void decode_context_tidy(struct decode_context *context, uint64_t time);

/*
 * Call it between a batch's jobs and their writing. It waits until the batch before has been
 * written, and decides there, for any number of threads, whether the block cache is full.
 */
void decode_context_end_jobs(struct decode_context *context);
