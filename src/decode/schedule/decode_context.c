#include "decode/schedule/decode_context.h"

#include "decode/blocks/huge_page.h"

struct worker_tables {
	struct address_tables addresses;
	struct path_cache paths;
};

_Static_assert(sizeof(struct worker_tables) <= HUGE_PAGE, "they fit in one");

void decode_context_init(struct decode_context *context, struct image_cache *image_cache,
			 struct output *out, unsigned threads)
{
	machine_init(&context->machine, image_cache, out);
	memory_init(&context->memory, &context->machine, image_cache);
	block_cache_init(&context->block_cache, &context->memory);
	/* Each worker has a table of paths, and a batch has too few jobs for more. */
	pool_init(&context->pool, MIN(threads, PATH_TABLES - 1));
	context->workers = xcalloc(context->pool.size + 1, sizeof(*context->workers));
	flow_writer_init(&context->writer, out);
}

void decode_context_free(struct decode_context *context)
{
	pool_free(&context->pool);
	for (struct decode_worker *worker = context->workers;
	     worker <= context->workers + context->pool.size; worker++) {
		address_cache_free(&worker->addresses);
		huge_page_free(worker->tables);
		path_queue_free(&worker->audit);
	}
	free(context->workers);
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
					    struct flow_buffer *buffer)
{
	struct decode_worker *own = &context->workers[worker];

	if (!own->tables) {
		own->tables = huge_page_new();
		address_cache_init(&own->addresses, &own->tables->addresses);
	}
	buffer->may_define = true;
	buffer->paths = &own->tables->paths;
	flow_buffer_clear(buffer);
	return (struct worker_context){ &context->block_cache, &own->addresses, .buffer = buffer };
}

void decode_context_forget_addresses(struct decode_context *context)
{
	for (unsigned i = 0; i <= context->pool.size; i++)
		if (context->workers[i].tables)
			address_cache_forget(&context->workers[i].addresses);
}

void decode_context_tidy(struct decode_context *context, uint64_t time)
{
	bool code_changed = memory_apply_pokes(&context->memory, time);

	if (!code_changed && !block_cache_exceeds(&context->block_cache, context->max_blocks))
		return;
	block_cache_reset(&context->block_cache, &context->writer, code_changed);
	for (struct decode_worker *worker = context->workers;
	     worker <= context->workers + context->pool.size; worker++) {
		if (worker->tables) {
			address_cache_reset(&worker->addresses);
			memset(&worker->tables->paths, 0, sizeof(worker->tables->paths));
		}
		path_queue_free(&worker->audit);
	}
}

void decode_context_write(struct decode_context *context, struct flow_buffer *buffer,
			  uint16_t source, unsigned worker)
{
	if (source != NO_SOURCE && buffer->steps.count)
		context->losses.any_decoded = true;
	block_cache_write_steps(&context->block_cache, &context->writer, buffer->steps.items,
				buffer->steps.count);
	vec_each(mark, &buffer->marks) {
		struct mark own = *mark;

		if (source == NO_SOURCE)
			*mark = (struct mark){ .kind = MARK_STEPS };
		if (mark_has_location(mark))
			mark->value = block_cache_write(&context->block_cache, &context->writer,
							(uint32_t)own.value);
		if (source != NO_SOURCE)
			losses_add(&context->losses, &context->block_cache, &own);
	}
	flow_flush(&context->writer);
	paths_write(context->writer.out, flow_buffer_paths(buffer, source, (uint16_t)worker));
}
