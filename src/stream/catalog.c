#include "stream/catalog.h"

#include "base/cursor.h"

#define MAX_CODE (512 * MIB)

static void forget_blocks(struct catalog *catalog)
{
	catalog->regions.count = catalog->blocks.count = 1;
	catalog->spans.count = catalog->code.count = 0;
}

void catalog_init(struct catalog *catalog, uint32_t stages)
{
	*catalog = (struct catalog){
		.stages = stages,
		.recording = { .hostname = "",
			       .release = "",
			       .arch = "",
			       .kcore_dir = "",
			       .clock_id = NONE },
	};
	vec_push(&catalog->images, (struct image_record){ .kind = IMAGE_ANONYMOUS,
							  .status = IMAGE_MISSING,
							  .path = "",
							  .file = "",
							  .debug_file = "",
							  .kallsyms = "",
							  .kcore = "" });
	vec_push(&catalog->regions, (struct region_record){ 0 });
	vec_push(&catalog->tasks, (struct task_record){ .pid = NONE, .tid = NONE, .comm = "" });
	vec_push(&catalog->symbols, (struct symbol_record){ .name = "", .linkage_name = "" });
	vec_push(&catalog->lines, (struct line_record){ .file = "", .function = "" });
	vec_push(&catalog->blocks, (struct block){ 0 });
}

void catalog_free(struct catalog *catalog)
{
	vec_each(storage, &catalog->kept)
		free(*storage);
	vec_each(storage, &catalog->kept_by_task)
		free(*storage);
	vec_free(&catalog->kept);
	vec_free(&catalog->kept_by_task);
	vec_free(&catalog->fits);
	vec_free(&catalog->sources);
	vec_free(&catalog->images);
	vec_free(&catalog->regions);
	vec_free(&catalog->tasks);
	vec_free(&catalog->symbols);
	vec_free(&catalog->lines);
	vec_free(&catalog->blocks);
	vec_free(&catalog->spans);
	vec_free(&catalog->code);
}

const struct source_record *catalog_source(struct catalog *catalog, uint16_t id)
{
	while (catalog->sources.count <= id) {
		struct source_record unknown = { .id = (uint16_t)catalog->sources.count,
						 .cpu = NONE,
						 .queue = NONE };

		vec_push(&catalog->sources, unknown);
	}
	return &catalog->sources.items[id];
}

static struct record keep(struct catalog *catalog, struct record record)
{
	void *storage = record_keep(&record);

	vec_push(&catalog->kept, storage);
	return record;
}

static bool add_task(struct catalog *catalog, struct record record)
{
	uint32_t id = record.task.id;

	if (!id || id > catalog->tasks.count)
		return false;

	void **storage = vec_at(&catalog->kept_by_task, id);

	free(*storage);
	*storage = record_keep(&record);
	*vec_at(&catalog->tasks, id) = record.task;
	return true;
}

static bool add_block(struct catalog *catalog, struct cursor *cursor)
{
	const struct block_definition *from = cursor_take(cursor, sizeof(*from));

	if (!from || !block_is_sound(from) || from->region >= catalog->regions.count ||
	    catalog->blocks.count > MAX_BLOCKS || catalog->code.count > MAX_CODE)
		return false;

	const struct region_record *region = &catalog->regions.items[from->region];
	struct block block = {
		.address = from->address,
		.offset = from->address - region->start + region->offset,
		.image = region->image,
		.region = from->region,
		.size = from->size,
		.count = from->count,
		.isa = from->isa,
		.kind = from->kind,
		.flags = from->flags,
		.last_size = from->last_size,
		.code = (uint32_t)catalog->code.count,
	};

	if (from->flags & BLOCK_HAS_CODE) {
		const uint8_t *code = cursor_take(cursor, from->size + frame_padding(from->size));

		if (!code || !from->size)
			return false;
		vec_append(&catalog->code, code, from->size);
	}
	vec_push(&catalog->blocks, block);
	return true;
}

static bool add_span(struct catalog *catalog, struct cursor *cursor)
{
	const struct span *span = cursor_take(cursor, sizeof(*span));

	if (!span || !span->block || span->block >= catalog->blocks.count ||
	    span->symbol >= catalog->symbols.count || span->line >= catalog->lines.count)
		return false;

	struct block *block = &catalog->blocks.items[span->block];
	struct block_names names = { span->symbol, span->line };

	if (!block->span_count && !span->start) {
		block->first_span = (uint32_t)catalog->spans.count;
		block->first = names;
	} else if (!block->span_count || vec_last(&catalog->spans)->block != span->block ||
		   vec_last(&catalog->spans)->start >= span->start || span->start >= block->size) {
		return false;
	}
	if (span->start <= block->size - block->last_size)
		block->last = names;
	block->span_count++;
	vec_push(&catalog->spans, *span);
	return true;
}

static bool add_each(struct catalog *catalog, const struct frame *frame,
		     bool (*add)(struct catalog *, struct cursor *))
{
	struct cursor cursor = cursor_over(frame->payload.data, frame->payload.size);

	while (cursor.left)
		if (!add(catalog, &cursor))
			return false;
	return true;
}

/* Appends a kept record that has the next ID, and whose references hold. */
#define DEFINE(array, member, references_hold)                                                     \
	(record->member.id == catalog->array.count && (references_hold) &&                         \
	 (vec_push(&catalog->array, keep(catalog, *record).member), true))

static bool add(struct catalog *catalog, const struct frame *frame, const struct record *record)
{
	switch (frame->type) {
	case FRAME_RECORDING:
		catalog->recording = keep(catalog, *record).recording;
		return true;
	case FRAME_TIMEBASE:
		catalog->timebase = record->timebase;
		return true;
	case FRAME_CLOCK:
		catalog->clock = record->clock;
		return true;
	case FRAME_FIT:
		if (catalog->fits.count && vec_last(&catalog->fits)->time > record->fit.time)
			return false;
		vec_push(&catalog->fits, record->fit);
		return true;
	case FRAME_SOURCE:
		catalog_source(catalog, record->source.id);
		catalog->sources.items[record->source.id] = record->source;
		return true;
	case FRAME_IMAGE:
		return DEFINE(images, image, true);
	case FRAME_SYMBOL:
		return DEFINE(symbols, symbol,
			      record->symbol.image < catalog->images.count &&
				      record->symbol.parent < record->symbol.id);
	case FRAME_LINE:
		return DEFINE(lines, line, record->line.caller < record->line.id);
	case FRAME_REGION:
		if (record->region.id != catalog->regions.count ||
		    record->region.image >= catalog->images.count)
			return false;
		vec_push(&catalog->regions, record->region);
		return true;
	case FRAME_TASK:
		return add_task(catalog, *record);
	case FRAME_BLOCKS:
		return add_each(catalog, frame, add_block);
	case FRAME_SPANS:
		return add_each(catalog, frame, add_span);
	case FRAME_RESET:
		forget_blocks(catalog);
		return true;
	default:
		return true;
	}
}

struct error *catalog_add(struct catalog *catalog, const struct frame *frame,
			  const struct record *record)
{
	if (add(catalog, frame, record))
		return NULL;
	return error_new("bad definition in a %s frame", record_layouts[frame->type].name);
}

unsigned block_instruction_size(const struct catalog *catalog, const struct block *block,
				uint32_t at)
{
	const uint8_t *code = block_code(catalog, block);

	return instruction_size(block->isa, code ? code + at : NULL,
				(uint32_t)subtract_saturating(block->size, at));
}

struct block_names block_names_at(const struct catalog *catalog, const struct block *block,
				  uint32_t at)
{
	if (block->span_count < 2)
		return block->first;

	const struct span *spans = catalog->spans.items + block->first_span;
	const struct span *span =
		spans + PARTITION_POINT(i, block->span_count, spans[i].start <= at) - 1;

	return (struct block_names){ span->symbol, span->line };
}
