#include "cmd/frame_queue.h"

/* Less is not worth waking a thread for. */
#define BATCH_SIZE (256 * KIB)

/* Its payload and padding follow it. */
struct queued_frame {
	struct frame_header header;
	uint64_t position;
};

static void handle_batch(void *self, UNUSED size_t job, UNUSED unsigned worker)
{
	struct frame_batch *batch = self;
	struct frame_queue *queue = batch->queue;
	struct record record = { 0 };

	for (size_t at = 0; at < batch->frames.count && !queue->error;) {
		const struct queued_frame *queued = (const void *)(batch->frames.items + at);
		struct frame_header header = queued->header;
		struct frame frame = { header.type,
				       header.flags,
				       { (const void *)(queued + 1), header.size } };

		queue->error = record_parse(&frame, &record)
				       ?: queue->handler->frame(queue->self, &frame, &record);
		queue->error_position = queued->position;
		at += sizeof(*queued) + header.size + frame_padding(header.size);
	}
	batch->frames.count = 0;
	batch->failed = queue->error;
}

void frame_queue_init(struct frame_queue *queue, const struct stream_handler *handler, void *self)
{
	*queue = (struct frame_queue){ .handler = handler, .self = self };
	pool_init(&queue->pool, 2);
	queue->batches[0].queue = queue->batches[1].queue = queue;
}

void frame_queue_free(struct frame_queue *queue)
{
	pool_free(&queue->pool);
	vec_free(&queue->batches[0].frames);
	vec_free(&queue->batches[1].frames);
}

/* The batch is queued before the other has ended, so that the handler's thread need not sleep. */
static struct error *hand_over(struct frame_queue *queue)
{
	struct frame_batch *full = &queue->batches[queue->filling];
	struct frame_batch *other = &queue->batches[queue->filling ^= 1];

	full->job = (struct pool_jobs){ handle_batch, full, .count = full->frames.count != 0 };
	pool_start(&queue->pool, &full->job, full->job.count);
	pool_wait(&queue->pool, &other->job);
	return other->failed ? error_status(STATUS_FAILED) : NULL;
}

struct error *frame_queue_add(struct frame_queue *queue, const struct frame *frame,
			      uint64_t position)
{
	byte_vec *frames = &queue->batches[queue->filling].frames;
	struct queued_frame queued = { { frame->type, frame->flags, (uint32_t)frame->payload.size },
				       position };
	size_t size = frame->payload.size + frame_padding(frame->payload.size);

	vec_reserve(frames, sizeof(queued) + size + INPUT_SLACK);
	vec_append(frames, &queued, sizeof(queued));
	vec_append(frames, frame->payload.data, size);
	return frames->count < BATCH_SIZE ? NULL : hand_over(queue);
}

struct error *frame_queue_drain(struct frame_queue *queue)
{
	struct error *error = hand_over(queue);

	return error_first(error, hand_over(queue));
}

struct error *frame_queue_finish(struct frame_queue *queue, struct stream_reader *reader)
{
	error_free(frame_queue_drain(queue));

	struct error *error = queue->error;

	queue->error = NULL;
	queue->batches[0].failed = queue->batches[1].failed = false;
	return error ? stream_refuse(reader, queue->error_position, error) : NULL;
}
