/*
 * Writes the flow of a batch's jobs, with the blocks that are new and the schedule. If the output
 * has a thread, that is done there while the next batch is decoded.
 */
#pragma once

#include "decode/engine/flow_buffer.h"
#include "decode/losses.h"

typedef VEC(struct turn) turn_vec;

/* All of it is private. */
struct batch_writer {
	struct output *out;
	struct block_cache *block_cache;
	struct losses *losses;
	struct flow_writer flow;
	VEC(struct job_flow) jobs;
	size_t job_count;
	turn_vec turns;
	uint64_t time;
};

/* It borrows its arguments. Wait for it before it is freed. */
void batch_writer_init(struct batch_writer *writer, struct output *out,
		       struct block_cache *block_cache, struct losses *losses);
void batch_writer_free(struct batch_writer *writer);

/*
 * Takes a job's flow, and leaves a spare buffer in its place. With NO_SOURCE it only defines the
 * paths. Wait for the batch before, first.
 */
void batch_writer_add(struct batch_writer *writer, struct flow_buffer *buffer, uint16_t source,
		      unsigned worker);

/* Starts to write what was added. It takes the turns, which follow `time`, and leaves none. */
void batch_writer_start(struct batch_writer *writer, turn_vec *turns, uint64_t time);

/* Afterwards the losses are counted, and the block cache is not in use. */
void batch_writer_wait(struct batch_writer *writer);

/* Waits, and then tells the stream that the block cache forgets its IDs. */
void batch_writer_reset(struct batch_writer *writer);
