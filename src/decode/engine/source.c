#include "decode/engine/source.h"

static char *name_of(const struct source_record *record)
{
	if (record->cpu == NONE)
		return xasprintf("trace ID 0x%x", record->trace_id);
	return xasprintf("CPU %d (trace ID 0x%x)", record->cpu, record->trace_id);
}

void source_open(struct source *source, enum engine_choice choice)
{
	autofree char *name = name_of(&source->record);
	struct error *error =
		decoder_open(&source->decoder, &source->record, choice != ENGINE_OPENCSD);

	if (!error && choice == ENGINE_VERIFY && source->decoder->engine.is_cached)
		error = decoder_open(&source->auditor, &source->record, false);
	error_report(error_within(error, "%s", name));
}

void source_free(struct source *source)
{
	decoder_free(source->decoder);
	decoder_free(source->auditor);
	flow_buffer_free(&source->audit);
	error_free(source->difference);
}

void source_move(struct source *source, const struct worker_context *place)
{
	struct worker_context audited = *place;

	engine_move(&source->decoder->engine, place);
	audited.buffer = &source->audit;
	if (source->auditor)
		engine_move(&source->auditor->engine, &audited);
}

/* Reads queued flow as marks: a step is a MARK_STEPS, and the end of a piece a MARK_TIME. */
struct audit_cursor {
	struct path_queue *queue;
	uint16_t source;
	uint32_t steps[PATH_READ_ROOM], pieces;
	size_t next, count;
};

#define NO_FLOW ((struct mark){ .kind = MARK_KIND_COUNT })

static struct mark next_item(struct audit_cursor *cursor)
{
	struct mark mark = { .kind = MARK_TIME };

	if (cursor->next == cursor->count && cursor->pieces) {
		cursor->next = 0;
		cursor->count = path_queue_read_steps(cursor->queue, cursor->source,
						      &cursor->pieces, cursor->steps);
	}
	if (cursor->next < cursor->count)
		return (struct mark){ .kind = MARK_STEPS, .value = cursor->steps[cursor->next++] };
	if (!cursor->pieces)
		cursor->pieces = 1;
	else if (!path_queue_read_mark(cursor->queue, cursor->source, &mark))
		return NO_FLOW;
	mark.source = 0;
	return mark;
}

static char *describe(const struct block_cache *block_cache, struct mark item)
{
	if (item.kind == NO_FLOW.kind)
		return xstrdup("nothing");
	if (item.kind == MARK_TIME)
		return xstrdup("the end of a piece");
	if (item.kind != MARK_STEPS)
		return xasprintf("a mark (%s %u, value %" PRIu64 ")", mark_names[item.kind],
				 item.detail, item.value);

	uint32_t step = (uint32_t)item.value;
	const struct known_block *block = block_cache_block(block_cache, step_block(step));

	return xasprintf("%" PRIx64 "-%" PRIx64 " %s", block->definition.address, block_end(block),
			 step_taken(step) ? "taken" : "not taken");
}

static struct error *differ(const struct source *source, const char *ours, const char *theirs)
{
	autofree char *name = name_of(&source->record);

	return error_new("%s, chunk %" PRIu64 ", before byte %" PRIu64
			 ": the cached engine gives %s and OpenCSD %s; use --engine=opencsd",
			 name, source->decoder->chunk, source->decoder->next_offset, ours, theirs);
}

/* The queue holds the decoder's flow as source 0, and the auditor's as source 1. */
static struct error *compare_flow(const struct source *source, struct path_queue *queue)
{
	const struct block_cache *block_cache = source->decoder->engine.builder.place.block_cache;
	struct audit_cursor ours = { queue, 0, .pieces = 1 }, theirs = { queue, 1, .pieces = 1 };
	struct mark cached, reference;

	do {
		cached = next_item(&ours);
		reference = next_item(&theirs);
		if (cached.kind == NO_FLOW.kind && reference.kind == NO_FLOW.kind)
			return NULL;
	} while (!memcmp(&cached, &reference, sizeof(cached)));

	autofree char *ours_text = describe(block_cache, cached);
	autofree char *theirs_text = describe(block_cache, reference);

	return differ(source, ours_text, theirs_text);
}

static void take(struct decoder *decoder, const struct portion *portion)
{
	if (portion)
		decoder_take(decoder, portion);
	else
		decoder_finish(decoder);
}

void source_take(struct source *source, const struct portion *portion, struct path_queue *queue)
{
	const struct flow_buffer *buffer = source->decoder->engine.builder.place.buffer;
	struct paths_header before = flow_buffer_paths(buffer, 0, 0).header;

	take(source->decoder, portion);
	if (likely(!source->auditor))
		return;
	flow_buffer_clear(&source->audit);
	take(source->auditor, portion);

	struct error *error =
		path_queue_add(queue, paths_after(flow_buffer_paths(buffer, 0, 0), before), true)
			?: path_queue_add(queue, flow_buffer_paths(&source->audit, 1, 0), true)
			?: compare_flow(source, queue);

	path_queue_clear(queue);
	source->difference = error_first(source->difference, error);
}
