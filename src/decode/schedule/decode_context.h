/* The state of decoding one stream. Only the main thread calls these, while no job runs. */
#pragma once

#include "decode/engine/source.h"
#include "decode/losses.h"
#include "decode/schedule/pool.h"

struct decode_context {
	enum engine_choice choice;
	uint32_t max_blocks;
	bool dates_sideband;

	struct machine machine;
	struct memory memory;
	struct block_cache block_cache;
	VEC(struct source *) sources; /* by ID, with holes */
	struct pool pool;
	struct address_cache *caches; /* one for each of the pool's workers */

	struct flow_writer writer;
	struct losses losses;
	uint64_t time; /* of the last time mark */
};

/* The caller sets the first two fields. */
void decode_context_init(struct decode_context *context, struct image_cache *image_cache,
			 struct output *out, unsigned threads);
void decode_context_free(struct decode_context *context);

/* The source with this ID. One that was never described has an unknown protocol. */
struct source *decode_context_source(struct decode_context *context, uint16_t id);

/* A worker may call this for itself. */
struct worker_context decode_context_worker(struct decode_context *context, unsigned worker,
					    struct flow_buffer *buffer, struct time_bounds bounds);

/* For when what an address means has changed in a way that views do not show. */
void decode_context_forget_addresses(struct decode_context *context);

/* Applies the kernel's patches up to this time, and resets the block cache if it is full. */
void decode_context_tidy(struct decode_context *context, uint64_t time);

/* Writes part of a buffer, which ran at this time. Its blocks must have been written. */
void decode_context_write(struct decode_context *context, uint16_t source, uint64_t time,
			  const struct flow_buffer *buffer, struct flow_buffer_length from,
			  struct flow_buffer_length to);
