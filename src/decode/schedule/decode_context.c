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
	batch_writer_init(&context->writer, out, &context->block_cache, &context->losses);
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
	batch_writer_free(&context->writer);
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

	/* The batch that is being written counts too, but is waited for only near the limit. */
	if (context->block_cache.reserved_ids > context->max_blocks) {
		batch_writer_wait(&context->writer);
		context->needs_reset |= context->block_cache.written_blocks > context->max_blocks;
	}
	if (!code_changed && !context->needs_reset)
		return;
	context->needs_reset = false;
	batch_writer_reset(&context->writer);
	block_cache_reset(&context->block_cache, code_changed);
	for (struct decode_worker *worker = context->workers;
	     worker <= context->workers + context->pool.size; worker++) {
		if (worker->tables) {
			address_cache_reset(&worker->addresses);
			memset(&worker->tables->paths, 0, sizeof(worker->tables->paths));
		}
		path_queue_free(&worker->audit);
	}
}

void decode_context_end_jobs(struct decode_context *context)
{
	batch_writer_wait(&context->writer);
	context->needs_reset = block_cache_exceeds(&context->block_cache, context->max_blocks);
}
