#include "decode/schedule/batch_writer.h"

/* Any job may have held a whole batch, so only this much is kept for the next. */
#define MAX_IDLE_FLOW (16 * MIB)

struct job_flow {
	struct flow_buffer buffer;
	uint16_t source, table;
};

void batch_writer_init(struct batch_writer *writer, struct output *out,
		       struct block_cache *block_cache, struct losses *losses)
{
	*writer = (struct batch_writer){ out, block_cache, losses, .job_count = 0 };
	flow_writer_init(&writer->flow, out);
}

void batch_writer_free(struct batch_writer *writer)
{
	vec_each(job, &writer->jobs)
		flow_buffer_free(&job->buffer);
	vec_free(&writer->jobs);
	vec_free(&writer->turns);
	flow_writer_free(&writer->flow);
}

void batch_writer_add(struct batch_writer *writer, struct flow_buffer *buffer, uint16_t source,
		      unsigned worker)
{
	struct job_flow *job = vec_at(&writer->jobs, writer->job_count++);

	SWAP(job->buffer, *buffer);
	job->source = source;
	job->table = (uint16_t)worker;
}

static void write_job(struct batch_writer *writer, struct job_flow *job)
{
	struct flow_buffer *buffer = &job->buffer;

	if (job->source != NO_SOURCE && buffer->steps.count)
		writer->losses->any_decoded = true;
	block_cache_write_steps(writer->block_cache, &writer->flow, buffer->steps.items,
				buffer->steps.count);
	vec_each(mark, &buffer->marks) {
		struct mark own = *mark;

		if (job->source == NO_SOURCE)
			*mark = (struct mark){ .kind = MARK_STEPS };
		if (mark_has_location(mark))
			mark->value = block_cache_write(writer->block_cache, &writer->flow,
							(uint32_t)own.value);
		if (job->source != NO_SOURCE)
			losses_add(writer->losses, writer->block_cache, &own);
	}
	flow_flush(&writer->flow);
	paths_write(writer->flow.out, flow_buffer_paths(buffer, job->source, job->table));
}

static void write_batch(void *self, struct output *out)
{
	struct batch_writer *writer = self;
	struct bytes schedule[] = {
		{ (const void *)&writer->time, sizeof(writer->time) },
		{ (const void *)writer->turns.items, writer->turns.count * sizeof(struct turn) },
	};
	size_t room = 0;

	writer->flow.out = out;
	for (size_t i = 0; i < writer->job_count; i++)
		write_job(writer, &writer->jobs.items[i]);
	frame_write(out, FRAME_SCHEDULE, schedule, ARRAY_SIZE(schedule));
	writer->job_count = 0;
	vec_each(job, &writer->jobs)
		if ((room += flow_buffer_room(&job->buffer)) > MAX_IDLE_FLOW)
			flow_buffer_free(&job->buffer);
}

void batch_writer_start(struct batch_writer *writer, turn_vec *turns, uint64_t time)
{
	SWAP(writer->turns, *turns);
	turns->count = 0;
	writer->time = time;
	output_defer(writer->out, write_batch, writer);
}

void batch_writer_wait(struct batch_writer *writer)
{
	output_wait(writer->out);
}

void batch_writer_reset(struct batch_writer *writer)
{
	batch_writer_wait(writer);
	writer->flow.out = writer->out;
	flow_write_reset(&writer->flow);
}
