#include "symbolize/symbolizer.h"

#include "base/table.h"
#include "image/debug_info.h"
#include "image/elf/demangle.h"
#include "stream/catalog.h"

#define SPANS_PER_FRAME 32768

struct written_symbol {
	struct symbol_key {
		uint64_t image, offset, size;
	} key;
	uint32_t id;
};

struct written_line {
	struct line_key {
		const char *file, *function; /* interned */
		uint32_t number, caller;
	} key;
	uint32_t id;
};

struct named_image {
	struct debug_info *info; /* opened for its first block */
	uint64_t refreshed;	 /* the frame for which it last was */
};

struct symbolizer {
	struct output *out;
	bool with_lines;
	struct catalog catalog;
	struct image_files *image_files;
	VEC(struct named_image) images; /* by ID */
	uint64_t frames;

	struct table symbols, lines;
	struct names names;

	source_line_vec found;
	VEC(struct span) spans; /* not yet written */
};

struct symbolizer *symbolizer_new(struct output *out, uint32_t stages, bool with_lines)
{
	struct symbolizer *symbolizer = xcalloc(1, sizeof(*symbolizer));

	symbolizer->out = out;
	symbolizer->with_lines = with_lines;
	symbolizer->image_files = image_files_new();
	symbolizer->symbols = TABLE(struct written_symbol, key);
	symbolizer->lines = TABLE(struct written_line, key);
	catalog_init(&symbolizer->catalog, stages);
	return symbolizer;
}

void symbolizer_free(struct symbolizer *symbolizer)
{
	vec_each(image, &symbolizer->images)
		debug_info_close(image->info);
	vec_free(&symbolizer->images);
	image_files_free(symbolizer->image_files);
	catalog_free(&symbolizer->catalog);
	table_free(&symbolizer->symbols);
	table_free(&symbolizer->lines);
	names_free(&symbolizer->names);
	vec_free(&symbolizer->found);
	vec_free(&symbolizer->spans);
	free(symbolizer);
}

static struct debug_info *debug_info_of(struct symbolizer *symbolizer, uint32_t id)
{
	struct named_image *image = vec_at(&symbolizer->images, id);

	if (!image->info)
		image->info = debug_info_open(symbolizer->image_files,
					      &symbolizer->catalog.images.items[id]);
	else if (image->refreshed != symbolizer->frames)
		debug_info_refresh(image->info);
	image->refreshed = symbolizer->frames;
	return image->info;
}

static uint32_t symbol_id(struct symbolizer *symbolizer, uint32_t image,
			  const struct function *function, uint32_t parent)
{
	struct written_symbol *symbol =
		table_get(&symbolizer->symbols,
			  &(struct symbol_key){ image, function->offset, function->size });

	if (!symbol->id) {
		autofree char *demangled = demangle(function->linkage_name);

		symbol->id = (uint32_t)symbolizer->symbols.count;
		RECORD_WRITE(symbolizer->out, FRAME_SYMBOL, symbol,
			     { .id = symbol->id,
			       .image = image,
			       .offset = function->offset,
			       .size = function->size,
			       .name = demangled ?: function->linkage_name,
			       .linkage_name = demangled ? function->linkage_name : "",
			       .unnamed = function->unnamed,
			       .parent = parent });
	}
	return symbol->id;
}

static uint32_t symbol_at(struct symbolizer *symbolizer, const struct block *block, uint64_t offset,
			  uint64_t *until)
{
	struct debug_info *info = debug_info_of(symbolizer, block->image);
	const struct region_record *region = &symbolizer->catalog.regions.items[block->region];
	struct function function, parent;

	if (!debug_info_function_at(info, offset, &function, until))
		return 0;
	if (!function.size)
		function.size = region->offset + (region->end - region->start);
	return symbol_id(symbolizer, block->image, &function,
			 function.is_part && debug_info_function_at(info, function.parent, &parent,
								    &(uint64_t){ UINT64_MAX })
				 ? symbol_id(symbolizer, block->image, &parent, 0)
				 : 0);
}

static uint32_t line_id(struct symbolizer *symbolizer, struct source_line line, uint32_t caller)
{
	struct line_key key = { names_intern(&symbolizer->names, line.file),
				names_intern(&symbolizer->names, line.function), line.number,
				caller };
	struct written_line *written = table_get(&symbolizer->lines, &key);

	if (!written->id) {
		written->id = (uint32_t)symbolizer->lines.count;
		RECORD_WRITE(symbolizer->out, FRAME_LINE, line,
			     { .id = written->id,
			       .caller = caller,
			       .number = line.number,
			       .file = line.file,
			       .function = line.function });
	}
	return written->id;
}

static uint32_t line_at(struct symbolizer *symbolizer, uint32_t image, uint64_t offset,
			uint64_t *until)
{
	uint32_t id = 0;

	debug_info_lines_at(debug_info_of(symbolizer, image), offset, &symbolizer->found, until);
	for (size_t i = symbolizer->found.count; i--;)
		id = line_id(symbolizer, symbolizer->found.items[i], id);
	return id;
}

static void write_spans(struct symbolizer *symbolizer)
{
	struct bytes payload = { (const uint8_t *)symbolizer->spans.items,
				 symbolizer->spans.count * sizeof(struct span) };

	if (payload.size)
		frame_write(symbolizer->out, FRAME_SPANS, &payload, 1);
	symbolizer->spans.count = 0;
}

static void name_block(struct symbolizer *symbolizer, uint32_t id)
{
	const struct block *block = &symbolizer->catalog.blocks.items[id];
	uint64_t at = block->offset, end = add_saturating(at, MAX(block->size, 1));
	struct span last = { 0 };

	do {
		struct span span = { .block = id, .start = (uint32_t)(at - block->offset) };
		uint64_t until = end;

		span.symbol = symbol_at(symbolizer, block, at, &until);
		if (symbolizer->with_lines)
			span.line = line_at(symbolizer, block->image, at, &until);
		if (!span.start || span.symbol != last.symbol || span.line != last.line)
			vec_push(&symbolizer->spans, last = span);
		if (symbolizer->spans.count == SPANS_PER_FRAME)
			write_spans(symbolizer);
		at = until > at ? until : end;
	} while (at < end);
}

struct error *symbolizer_take(struct symbolizer *symbolizer, const struct frame *frame,
			      const struct record *record)
{
	size_t named = symbolizer->catalog.blocks.count;

	symbolizer->frames++;
	TRY(catalog_add(&symbolizer->catalog, frame, record));
	TRY(image_files_add(symbolizer->image_files, record));
	frame_copy(symbolizer->out, frame);
	while (named < symbolizer->catalog.blocks.count)
		name_block(symbolizer, (uint32_t)named++);
	write_spans(symbolizer);
	return NULL;
}
