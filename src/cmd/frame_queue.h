/*
 * Gives frames to a stage's handler on another thread, so that the reader can fetch and check the
 * next ones meanwhile. The handler takes them in order, and none after one that it has refused.
 */
#pragma once

#include "base/pool.h"
#include "stream/reader.h"

/* All of it is private. One batch is being filled while the handler takes the other. */
struct frame_queue {
	const struct stream_handler *handler;
	void *self;
	struct pool pool;
	struct frame_batch {
		struct frame_queue *queue;
		struct pool_jobs job;
		byte_vec frames;
		bool failed; /* the queue's `error` is set, by this batch or an earlier one */
	} batches[2];
	unsigned filling;

	struct error *error;
	uint64_t error_position;
};

/* The queue must not move once made. */
void frame_queue_init(struct frame_queue *queue, const struct stream_handler *handler, void *self);
void frame_queue_free(struct frame_queue *queue);

/*
 * Copies a sound frame, which lies at `position` in the input. Once the handler has refused one,
 * these two fail with no message, and frame_queue_finish() gives the cause.
 */
struct error *frame_queue_add(struct frame_queue *queue, const struct frame *frame,
			      uint64_t position);

/* Waits until the handler has taken every frame. Its state and its output are then free to use. */
struct error *frame_queue_drain(struct frame_queue *queue);

/* Drains it at the end of a stream, and returns the handler's error as stream_refuse() does. */
struct error *frame_queue_finish(struct frame_queue *queue, struct stream_reader *reader);
