#include "decode/source.h"

static char *name_of(const struct source_record *record)
{
	if (record->cpu == NONE)
		return xasprintf("trace ID 0x%x", record->trace_id);
	return xasprintf("CPU %d (trace ID 0x%x)", record->cpu, record->trace_id);
}

void source_open(struct source *source, enum engine_choice choice)
{
	autofree char *name = name_of(&source->record);

	source->decoder = decoder_new(&source->record, choice != ENGINE_OPENCSD);
	error_report(error_within(decoder_check(source->decoder), "%s", name));
	if (choice == ENGINE_VERIFY && decoder_can_split(source->decoder)) {
		source->auditor = decoder_new(&source->record, false);
		error_free(decoder_check(source->auditor));
	}
}

void source_free(struct source *source)
{
	decoder_free(source->decoder);
	decoder_free(source->auditor);
	trail_free(&source->audit);
	vec_free(&source->audited_stops);
	error_free(source->difference);
}

void source_move(struct source *source, const struct workplace *place)
{
	struct workplace audited = *place;

	engine_move(&source->decoder->engine, place);
	audited.trail = &source->audit;
	if (source->auditor)
		engine_move(&source->auditor->engine, &audited);
}

/* Reads a trail's steps and marks in their order. */
struct trail_cursor {
	const struct trail *trail;
	struct trail_length at;
};

struct trail_item {
	const struct mark *mark;
	uint32_t step; /* 0 for a mark, and at the end */
};

static struct trail_item next_item(struct trail_cursor *cursor)
{
	const struct trail *trail = cursor->trail;

	if (cursor->at.marks < trail->marks.count &&
	    trail->marks.items[cursor->at.marks].step == cursor->at.steps)
		return (struct trail_item){ .mark = &trail->marks.items[cursor->at.marks++].mark };
	return (struct trail_item){ .step = cursor->at.steps < trail->steps.count
						    ? trail->steps.items[cursor->at.steps++]
						    : 0 };
}

static bool items_agree(struct trail_item a, struct trail_item b)
{
	return a.mark && b.mark ? !memcmp(a.mark, b.mark, sizeof(*a.mark))
				: a.mark == b.mark && a.step == b.step;
}

static char *describe(const struct dictionary *dictionary, struct trail_item item)
{
	const struct known_block *block = &dictionary->blocks[step_block(item.step)];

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

static struct error *compare_flow(const struct source *source, struct trail_length from)
{
	const struct workplace *place = &source->decoder->engine.follower.place;
	struct trail_cursor ours = { place->trail, from }, theirs = { .trail = &source->audit };
	struct trail_item cached, reference;

	do {
		cached = next_item(&ours);
		reference = next_item(&theirs);
		if (!cached.mark && !cached.step && items_agree(cached, reference))
			return NULL;
	} while (items_agree(cached, reference));

	autofree char *ours_text = describe(place->dictionary, cached);
	autofree char *theirs_text = describe(place->dictionary, reference);

	return differ(source, ours_text, theirs_text);
}

/* The piece that flow falls in gives it its time. */
static struct error *compare_stops(const struct source *source, const struct stop *ours,
				   struct trail_length from)
{
	vec_each(theirs, &source->audited_stops) {
		struct trail_length length = ours++->length;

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
	const struct workplace *place = &source->decoder->engine.follower.place;
	struct trail_length from = trail_length(place->trail);

	trail_truncate(&source->audit, (struct trail_length){ 0 });
	source->audited_stops.count = 0;
	take(source->auditor, portion);
	if (portion)
		vec_append(&source->audited_stops, portion->stops, portion->piece_count);
	if (place->moment.verdicts)
		verdicts_undo(place->moment.verdicts, 0);
	take(source->decoder, portion);
	source->difference = compare_flow(source, from);
	if (portion && !source->difference)
		source->difference = compare_stops(source, portion->stops, from);
}

void source_take(struct source *source, const struct portion *portion)
{
	if (likely(!source->auditor || source->difference))
		take(source->decoder, portion);
	else
		take_twice(source, portion);
}
