#include "profile/partial.h"

/* For the entries that are only words: the key, and then counts. */
static void add_words(struct table *table, const uint64_t *from)
{
	uint64_t *to = table_get(table, from);

	for (size_t i = table->key_size / sizeof(*to); i < table->entry_size / sizeof(*to); i++)
		to[i] += from[i];
}

static struct profile_line line_of(struct tally *tally, uint64_t id)
{
	const struct line_record *line = &tally->catalog->lines.items[id];

	return (struct profile_line){ id ? names_intern(&tally->profile->names, line->file) : NULL,
				      line->number };
}

static bool add_function(struct tally *tally, struct profile_binary *binary,
			 const struct counts_function *from)
{
	const struct catalog *catalog = tally->catalog;

	if (from->symbol >= catalog->symbols.count || from->line >= catalog->lines.count)
		return false;

	struct profile_function *function =
		profile_function(tally->profile, binary, &catalog->symbols.items[from->symbol]);

	function_set_line(function, line_of(tally, from->line));
	function->instructions += from->instructions;
	function->entries += from->entries;
	function->loops += from->loops;
	return true;
}

static bool add_row(struct tally *tally, struct profile_binary *binary,
		    const struct counts_row *from)
{
	if (!from->line || from->line >= tally->catalog->lines.count)
		return false;
	table_get(&binary->rows,
		  &(struct profile_row){ from->offset, from->size, line_of(tally, from->line) });
	return true;
}

static bool add_entry(struct tally *tally, const struct counts_header *header, const void *entry)
{
	struct profile_binary *binary = tally_binary(tally, header->image);
	struct table *const word_tables[] = {
		[COUNTS_RANGES] = &binary->ranges,	   [COUNTS_BRANCHES] = &binary->branches,
		[COUNTS_CONDITIONS] = &binary->conditions, [COUNTS_SEGMENTS] = &binary->segments,
		[COUNTS_BLOCKS] = &binary->blocks,
	};

	if (header->kind == COUNTS_FUNCTIONS)
		return add_function(tally, binary, entry);
	if (header->kind == COUNTS_ROWS)
		return add_row(tally, binary, entry);
	add_words(word_tables[header->kind], entry);
	return true;
}

struct error *partial_read(struct tally *tally, const struct frame *frame,
			   const struct record *record)
{
	struct counts counts;

	/* An image with no counts of its own is another path to a binary. */
	if (frame->type == FRAME_IMAGE)
		tally_binary(tally, record->image.id);
	if (frame->type != FRAME_COUNTS)
		return NULL;
	TRY(counts_parse(frame, &counts));
	for (size_t i = 0; i < counts.count; i++)
		if (counts.header.image >= tally->catalog->images.count ||
		    !add_entry(tally, &counts.header, counts_entry(&counts, i)))
			return error_new("a counts frame refers to what has not been defined");
	return NULL;
}

struct numbered_line {
	struct profile_line line;
	uint32_t id;
};

struct writing {
	struct output *out;
	uint32_t stages;
	uint32_t image, image_count, symbol_count;
	struct table lines;
};

static uint32_t write_line(struct writing *writing, const struct profile_line *line)
{
	if (!line->file || !(writing->stages & STAGE_LINES))
		return 0;

	struct numbered_line *known = table_get(&writing->lines, line);

	if (!known->id) {
		known->id = (uint32_t)writing->lines.count;
		RECORD_WRITE(
			writing->out, FRAME_LINE, line,
			{ .id = known->id, .number = (uint32_t)line->number, .file = line->file });
	}
	return known->id;
}

static uint32_t write_symbol(struct writing *writing, const struct profile_function *function)
{
	const char *linkage_name = function->key.linkage_name;
	struct symbol_record symbol = {
		.id = writing->symbol_count + 1,
		.image = writing->image,
		.offset = function->key.offset,
		.size = function->size,
		.name = function->name,
		.linkage_name = linkage_name == function->name ? "" : linkage_name,
	};

	if (!*linkage_name)
		return 0;
	RECORD_WRITE(writing->out, FRAME_SYMBOL, symbol, symbol);
	return ++writing->symbol_count;
}

static void write_functions(struct writing *writing, const struct profile_binary *binary)
{
	VEC(struct counts_function) entries = { 0 };

	table_each(struct profile_function, function, &binary->functions) {
		struct counts_function entry = { .line = write_line(writing, &function->line),
						 .instructions = function->instructions,
						 .entries = function->entries,
						 .loops = function->loops };

		if (entry.line || entry.instructions || entry.entries || entry.loops) {
			entry.symbol = write_symbol(writing, function);
			vec_push(&entries, entry);
		}
	}
	counts_write(writing->out, writing->image, COUNTS_FUNCTIONS, entries.items, entries.count);
	vec_free(&entries);
}

static void write_rows(struct writing *writing, const struct profile_binary *binary)
{
	VEC(struct counts_row) entries = { 0 };

	table_each(struct profile_row, row, &binary->rows)
		vec_push(&entries, (struct counts_row){ row->offset, row->size,
							write_line(writing, &row->line) });
	counts_write(writing->out, writing->image, COUNTS_ROWS, entries.items, entries.count);
	vec_free(&entries);
}

static void write_words(struct writing *writing, enum counts_kind kind, const struct table *table)
{
	counts_write(writing->out, writing->image, kind, table->entries, table->count);
}

static void write_binary(struct writing *writing, const struct profile_binary *binary)
{
	struct image_record image = { .kind = binary->kind,
				      .status = IMAGE_MISSING,
				      .build_id = { binary->build_id, binary->build_id_size } };

	writing->image = writing->image_count + 1;
	vec_each(path, &binary->paths) {
		image.id = ++writing->image_count;
		image.path = *path;
		RECORD_WRITE(writing->out, FRAME_IMAGE, image, image);
	}
	write_words(writing, COUNTS_RANGES, &binary->ranges);
	write_words(writing, COUNTS_BRANCHES, &binary->branches);
	write_words(writing, COUNTS_CONDITIONS, &binary->conditions);
	write_words(writing, COUNTS_SEGMENTS, &binary->segments);
	write_words(writing, COUNTS_BLOCKS, &binary->blocks);
	if (writing->stages & STAGE_SYMBOLIZE)
		write_functions(writing, binary);
	if (writing->stages & STAGE_LINES)
		write_rows(writing, binary);
}

void partial_write(struct output *out, const binary_vec *binaries, const struct profile *profile,
		   enum status status)
{
	struct writing writing = { .out = out,
				   .stages = profile->stages & (STAGE_SYMBOLIZE | STAGE_LINES),
				   .lines = TABLE(struct numbered_line, line) };

	stream_write_header(out, STAGE_DEMUX | STAGE_ORDER | STAGE_DECODE | STAGE_PROFILE |
					 writing.stages);
	RECORD_WRITE(out, FRAME_RECORDING, recording,
		     { .origin = profile->by_simpleperf ? ORIGIN_SIMPLEPERF : ORIGIN_PERF });
	vec_each(binary, binaries)
		write_binary(&writing, *binary);
	stream_write_end(out, status);
	table_free(&writing.lines);
}
