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
	vec_free(&source->audited_ends);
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

/* Reads a buffer's steps and marks in their order. */
struct flow_buffer_cursor {
	const struct flow_buffer *buffer;
	struct flow_buffer_length at;
};

struct flow_buffer_item {
	const struct mark *mark;
	uint32_t step; /* 0 for a mark, and at the end */
};

static struct flow_buffer_item next_item(struct flow_buffer_cursor *cursor)
{
	const struct flow_buffer *buffer = cursor->buffer;

	if (cursor->at.marks < buffer->marks.count &&
	    buffer->marks.items[cursor->at.marks].step == cursor->at.steps)
		return (struct flow_buffer_item){
			.mark = &buffer->marks.items[cursor->at.marks++].mark
		};
	return (struct flow_buffer_item){ .step = cursor->at.steps < buffer->steps.count
							  ? buffer->steps.items[cursor->at.steps++]
							  : 0 };
}

static bool items_agree(struct flow_buffer_item a, struct flow_buffer_item b)
{
	return a.mark && b.mark ? !memcmp(a.mark, b.mark, sizeof(*a.mark))
				: a.mark == b.mark && a.step == b.step;
}

static char *describe(const struct block_cache *block_cache, struct flow_buffer_item item)
{
	const struct known_block *block = block_cache_block(block_cache, step_block(item.step));

	if (item.mark)
		return xasprintf("a mark (%s %u, value %" PRIu64 ")", mark_names[item.mark->kind],
				 item.mark->detail, item.mark->value);
	if (!item.step)
		return xstrdup("nothing");
	return xasprintf("%" PRIx64 "-%" PRIx64 " %s", block->definition.address, block_end(block),
			 step_taken(item.step) ? "taken" : "not taken");
}

static struct error *differ(const struct source *source, const char *ours, const char *theirs)
{
	autofree char *name = name_of(&source->record);

	return error_new("%s, chunk %" PRIu64 ", before byte %" PRIu64
			 ": the cached engine gives %s and OpenCSD %s; use --engine=opencsd",
			 name, source->decoder->chunk, source->decoder->next_offset, ours, theirs);
}

static struct error *compare_flow(const struct source *source, struct flow_buffer_length from)
{
	const struct worker_context *place = &source->decoder->engine.builder.place;
	struct flow_buffer_cursor ours = { place->buffer, from },
				  theirs = { .buffer = &source->audit };
	struct flow_buffer_item cached, reference;

	do {
		cached = next_item(&ours);
		reference = next_item(&theirs);
		if (!cached.mark && !cached.step && items_agree(cached, reference))
			return NULL;
	} while (items_agree(cached, reference));

	autofree char *ours_text = describe(place->block_cache, cached);
	autofree char *theirs_text = describe(place->block_cache, reference);

	return differ(source, ours_text, theirs_text);
}

/* The piece that flow falls in gives it its time. */
static struct error *compare_piece_ends(const struct source *source, const struct piece_end *ours,
					struct flow_buffer_length from)
{
	vec_each(theirs, &source->audited_ends) {
		struct flow_buffer_length length = ours++->length;

		if (length.steps - from.steps != theirs->length.steps ||
		    length.marks - from.marks != theirs->length.marks)
			return differ(source, "flow one time", "another");
	}
	return NULL;
}

static void take(struct decoder *decoder, const struct portion *portion)
{
	if (portion)
		decoder_take(decoder, portion);
	else
		decoder_finish(decoder);
}

static void take_twice(struct source *source, const struct portion *portion)
{
	const struct worker_context *place = &source->decoder->engine.builder.place;
	struct flow_buffer_length from = flow_buffer_length(place->buffer);

	flow_buffer_truncate(&source->audit, (struct flow_buffer_length){ 0 });
	source->audited_ends.count = 0;
	take(source->auditor, portion);
	if (portion)
		vec_append(&source->audited_ends, portion->piece_ends, portion->piece_count);
	take(source->decoder, portion);
	source->difference = compare_flow(source, from);
	if (portion && !source->difference)
		source->difference = compare_piece_ends(source, portion->piece_ends, from);
}

void source_take(struct source *source, const struct portion *portion)
{
	if (likely(!source->auditor || source->difference))
		take(source->decoder, portion);
	else
		take_twice(source, portion);
}
