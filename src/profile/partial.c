/* A profile as a stream, read and written. */
#include "profile/formats.h"

/* For the entries that are only words: the key, and then counts. */
static void add_words(struct table *table, const uint64_t *from)
{
	uint64_t *to = table_get(table, from);

	for (size_t i = table->key_size / sizeof(*to); i < table->entry_size / sizeof(*to); i++)
		to[i] += from[i];
}

static struct profile_line line_of(struct partial_reader *reader, uint64_t id)
{
	const struct line_record *line = &reader->catalog->lines.items[id];

	return (struct profile_line){ id ? names_intern(&reader->profile->names, line->file) : NULL,
				      line->number };
}

static bool add_function(struct partial_reader *reader, struct profile_binary *binary,
			 const struct counts_function *from)
{
	const struct catalog *catalog = reader->catalog;

	if (from->symbol >= catalog->symbols.count || from->line >= catalog->lines.count)
		return false;

	struct profile_function *function =
		profile_function(reader->profile, binary, &catalog->symbols.items[from->symbol]);

	function_set_line(function, line_of(reader, from->line));
	function->instructions += from->instructions;
	function->entries += from->entries;
	function->loops += from->loops;
	return true;
}

static bool add_row(struct partial_reader *reader, struct profile_binary *binary,
		    const struct counts_row *from)
{
	if (!from->line || from->line >= reader->catalog->lines.count)
		return false;
	table_get(&binary->rows,
		  &(struct profile_row){ from->offset, from->size, line_of(reader, from->line) });
	return true;
}

static enum counts_kind kind_of_weight(enum weight weight)
{
	return weight == WEIGHT_CYCLES ? COUNTS_CYCLES : COUNTS_TIME;
}

static bool add_weight(struct partial_reader *reader, struct profile_binary *binary,
		       enum counts_kind kind, const struct counts_amount *from)
{
	struct profile *profile = reader->profile;

	if (from->key >= reader->catalog->symbols.count)
		return false;
	if (profile->weight && kind == kind_of_weight(profile->weight))
		profile_function(profile, binary, &reader->catalog->symbols.items[from->key])
			->weight += from->amount;
	return true;
}

static bool add_entry(struct partial_reader *reader, struct profile_binary *binary,
		      enum counts_kind kind, const void *entry)
{
	struct table *const word_tables[] = {
		[COUNTS_RANGES] = &binary->ranges,	   [COUNTS_BRANCHES] = &binary->branches,
		[COUNTS_CONDITIONS] = &binary->conditions, [COUNTS_SEGMENTS] = &binary->segments,
		[COUNTS_BLOCKS] = &binary->blocks,	   [COUNTS_RETURNS] = &binary->returns,
	};

	if (kind == COUNTS_FUNCTIONS)
		return add_function(reader, binary, entry);
	if (kind == COUNTS_ROWS)
		return add_row(reader, binary, entry);
	if (kind == COUNTS_CYCLES || kind == COUNTS_TIME)
		return add_weight(reader, binary, kind, entry);
	add_words(word_tables[kind], entry);
	return true;
}

struct error *partial_read(struct partial_reader *reader, const struct frame *frame)
{
	const struct catalog *catalog = reader->catalog;
	struct counts counts;

	/* An image with no counts of its own is another path to a binary. */
	if (frame->type == FRAME_IMAGE)
		profile_binary(reader->profile, vec_last(&catalog->images));
	if (frame->type != FRAME_COUNTS)
		return NULL;
	TRY(counts_parse(frame, &counts));
	/* A reason that this version does not know is still a loss. */
	for (size_t i = 0; counts.header.kind == COUNTS_GAPS && i < counts.count; i++)
		reader->profile->gaps |= UINT64_C(1) << MIN(load64(counts_entry(&counts, i)), 63);
	if (!counts.count || counts.header.kind == COUNTS_GAPS)
		return NULL;

	bool sound = counts.header.image < catalog->images.count;
	struct profile_binary *binary =
		sound ? profile_binary(reader->profile, &catalog->images.items[counts.header.image])
		      : NULL;

	for (size_t i = 0; sound && i < counts.count; i++)
		sound = add_entry(reader, binary, counts.header.kind, counts_entry(&counts, i));
	reader->kinds |= 1U << counts.header.kind;
	return sound ? NULL : error_new("a counts frame refers to what has not been defined");
}

struct error *partial_finish(struct partial_reader *reader)
{
	struct profile *profile = reader->profile;

	if (!(reader->kinds & 1U << COUNTS_RANGES))
		return NULL;
	if (!(reader->kinds & 1U << COUNTS_BLOCKS))
		profile->has_blocks = false;
	if (profile->weight && !(reader->kinds & 1U << kind_of_weight(profile->weight)))
		return error_new("this partial profile was made without --weight=%s",
				 weight_names[profile->weight]);
	return NULL;
}

struct numbered_line {
	struct profile_line line;
	uint32_t id;
};

struct partial_writer {
	struct output *out;
	uint32_t stages;
	enum weight weight;
	uint32_t image, image_count, symbol_count;
	struct table lines;
};

static uint32_t write_line(struct partial_writer *writer, const struct profile_line *line)
{
	if (!line->file || !(writer->stages & STAGE_LINES))
		return 0;

	struct numbered_line *known = table_get(&writer->lines, line);

	if (!known->id) {
		known->id = (uint32_t)writer->lines.count;
		RECORD_WRITE(
			writer->out, FRAME_LINE, line,
			{ .id = known->id, .number = (uint32_t)line->number, .file = line->file });
	}
	return known->id;
}

static uint32_t write_symbol(struct partial_writer *writer, const struct profile_function *function)
{
	const char *linkage_name = function->key.linkage_name;
	struct symbol_record symbol = {
		.id = writer->symbol_count + 1,
		.image = writer->image,
		.offset = function->key.offset,
		.size = function->size,
		.name = function->name,
		.linkage_name = linkage_name == function->name ? "" : linkage_name,
	};

	if (!*linkage_name)
		return 0;
	RECORD_WRITE(writer->out, FRAME_SYMBOL, symbol, symbol);
	return ++writer->symbol_count;
}

static void write_functions(struct partial_writer *writer, const struct profile_binary *binary)
{
	VEC(struct counts_function) entries = { 0 };
	VEC(struct counts_amount) weights = { 0 };

	table_each(struct profile_function, function, &binary->functions) {
		struct counts_function entry = { .line = write_line(writer, &function->line),
						 .instructions = function->instructions,
						 .entries = function->entries,
						 .loops = function->loops };

		if (entry.line || entry.instructions || entry.entries || entry.loops ||
		    function->weight) {
			entry.symbol = write_symbol(writer, function);
			vec_push(&entries, entry);
			vec_push(&weights,
				 (struct counts_amount){ entry.symbol, function->weight });
		}
	}
	counts_write(writer->out, writer->image, COUNTS_FUNCTIONS, entries.items, entries.count);
	if (writer->weight)
		counts_write(writer->out, writer->image, kind_of_weight(writer->weight),
			     weights.items, weights.count);
	vec_free(&weights);
	vec_free(&entries);
}

static void write_rows(struct partial_writer *writer, const struct profile_binary *binary)
{
	VEC(struct counts_row) entries = { 0 };

	table_each(struct profile_row, row, &binary->rows)
		vec_push(&entries, (struct counts_row){ row->offset, row->size,
							write_line(writer, &row->line) });
	counts_write(writer->out, writer->image, COUNTS_ROWS, entries.items, entries.count);
	vec_free(&entries);
}

static void write_words(struct partial_writer *writer, enum counts_kind kind,
			const struct table *table)
{
	counts_write(writer->out, writer->image, kind, table->entries, table->count);
}

static void write_binary(struct partial_writer *writer, const struct profile_binary *binary)
{
	struct image_record image = { .kind = binary->kind,
				      .status = IMAGE_MISSING,
				      .build_id = { binary->build_id, binary->build_id_size } };

	writer->image = writer->image_count + 1;
	vec_each(path, &binary->paths) {
		image.id = ++writer->image_count;
		image.path = *path;
		RECORD_WRITE(writer->out, FRAME_IMAGE, image, image);
	}
	write_words(writer, COUNTS_RANGES, &binary->ranges);
	write_words(writer, COUNTS_BRANCHES, &binary->branches);
	write_words(writer, COUNTS_CONDITIONS, &binary->conditions);
	write_words(writer, COUNTS_SEGMENTS, &binary->segments);
	write_words(writer, COUNTS_BLOCKS, &binary->blocks);
	write_words(writer, COUNTS_RETURNS, &binary->returns);
	if (writer->stages & STAGE_SYMBOLIZE)
		write_functions(writer, binary);
	if (writer->stages & STAGE_LINES)
		write_rows(writer, binary);
}

void partial_write(struct output *out, const binary_vec *binaries, const struct profile *profile,
		   enum status status)
{
	struct partial_writer writer = { .out = out,
					 .stages =
						 profile->stages & (STAGE_SYMBOLIZE | STAGE_LINES),
					 .weight = profile->weight,
					 .lines = TABLE(struct numbered_line, line) };

	stream_write_header(out, STAGE_DEMUX | STAGE_ORDER | STAGE_DECODE | STAGE_PROFILE |
					 writer.stages);
	RECORD_WRITE(out, FRAME_RECORDING, recording, { .origin = ORIGIN_PERF });
	for (uint64_t reason = 0; reason < 64; reason++)
		if (profile->gaps >> reason & 1)
			counts_write(out, 0, COUNTS_GAPS, &(struct counts_gap){ reason }, 1);
	vec_each(binary, binaries)
		write_binary(&writer, *binary);
	stream_write_end(out, status);
	table_free(&writer.lines);
}
