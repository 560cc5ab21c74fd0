#include "decode/schedule/decode_context.h"

void decode_context_init(struct decode_context *context, struct image_cache *image_cache,
			 struct output *out, unsigned threads)
{
	machine_init(&context->machine, image_cache, out);
	memory_init(&context->memory, &context->machine, image_cache);
	block_cache_init(&context->block_cache, &context->memory);
	pool_init(&context->pool, threads);
	context->caches = xcalloc(threads, sizeof(*context->caches));
	flow_writer_init(&context->writer, out);
}

void decode_context_free(struct decode_context *context)
{
	pool_free(&context->pool);
	for (unsigned i = 0; i < context->pool.size; i++)
		address_cache_free(&context->caches[i]);
	free(context->caches);
	vec_each(source, &context->sources) {
		if (*source)
			source_free(*source);
		free(*source);
	}
	vec_free(&context->sources);
	losses_free(&context->losses);
	flow_writer_free(&context->writer);
	block_cache_free(&context->block_cache);
	memory_free(&context->memory);
	machine_free(&context->machine);
}

struct source *decode_context_source(struct decode_context *context, uint16_t id)
{
	struct source **source = vec_at(&context->sources, id);

	if (!*source) {
		*source = xcalloc(1, sizeof(**source));
		(*source)->record = (struct source_record){ .id = id, .cpu = NONE, .queue = NONE };
	}
	return *source;
}

struct worker_context decode_context_worker(struct decode_context *context, unsigned worker,
					    struct flow_buffer *buffer, struct time_bounds bounds)
{
	struct address_cache *cache = &context->caches[worker];

	if (!cache->entries)
		address_cache_init(cache);
	return (struct worker_context){ &context->block_cache, cache, buffer, bounds };
}

void decode_context_forget_addresses(struct decode_context *context)
{
	for (unsigned i = 0; i < context->pool.size; i++)
		if (context->caches[i].entries)
			address_cache_forget(&context->caches[i]);
}

void decode_context_tidy(struct decode_context *context, uint64_t time)
{
	if (!memory_apply_pokes(&context->memory, time) &&
	    !block_cache_exceeds(&context->block_cache, context->max_blocks))
		return;
	block_cache_reset(&context->block_cache, &context->writer);
	decode_context_forget_addresses(context);
}

void decode_context_write(struct decode_context *context, uint16_t source, uint64_t time,
			  const struct flow_buffer *buffer, struct flow_buffer_length from,
			  struct flow_buffer_length to)
{
	size_t step = from.steps;

	if (from.steps != to.steps)
		context->losses.any_decoded = true;
	else if (from.marks == to.marks)
		return;
	if (time > context->time) {
		step = from.marks == to.marks ? to.steps : buffer->marks.items[from.marks].step;
		context->time = time;
		flow_write_steps_at(&context->writer, source, time,
				    buffer->steps.items + from.steps, step - from.steps);
	}
	for (size_t i = from.marks; i < to.marks; i++) {
		const struct placed_mark *placed = &buffer->marks.items[i];

		if (step < placed->step)
			flow_write_steps(&context->writer, source, buffer->steps.items + step,
					 placed->step - step);
		step = placed->step;
		flow_write_mark(&context->writer, placed->mark);
		losses_add(&context->losses, &context->block_cache, &placed->mark);
	}
	if (step < to.steps)
		flow_write_steps(&context->writer, source, buffer->steps.items + step,
				 to.steps - step);
}
