#include "profile/input.h"

#include <elf.h>

#include "image/debug_info.h"
#include "image/elf/demangle.h"

static void read_segments(struct profile_binary *binary, const struct binary *file)
{
	vec_each(from, &file->segments) {
		struct counts_segment segment = {
			.offset = from->offset,
			.size = from->size,
			.address = from->address,
			.flags = (from->executable ? SEGMENT_EXECUTABLE : 0U) |
				 (file->type == ET_DYN ? SEGMENT_MOVABLE : 0U),
		};

		table_get(&binary->segments, &segment);
	}
}

static void read_rows(struct profile *profile, struct profile_binary *binary,
		      struct debug_info *info)
{
	line_row_vec rows = { 0 };
	const char *file = NULL, *name = NULL;

	debug_info_line_rows(info, &rows);
	vec_each(row, &rows) {
		if (!row->size || !row->number)
			continue;
		if (row->file != file)
			name = names_intern(&profile->names, file = row->file);
		table_get(&binary->rows,
			  &(struct profile_row){ row->offset, row->size, { name, row->number } });
	}
	vec_free(&rows);
}

static void read_function(struct profile *profile, struct profile_binary *binary,
			  const struct function *from, const struct source_line *line)
{
	autofree char *name = demangle(from->linkage_name);
	struct symbol_record symbol = { .offset = from->offset,
					.size = from->size,
					.name = name ? name : from->linkage_name,
					.linkage_name = from->linkage_name };

	function_set_line(
		profile_function(profile, binary, &symbol),
		(struct profile_line){ names_intern(&profile->names, line->file), line->number });
}

/* A function's first instruction may have been inlined into it, from another file. */
static void read_functions(struct profile *profile, struct profile_binary *binary,
			   struct debug_info *info)
{
	function_vec functions = { 0 };
	source_line_vec lines = { 0 };

	debug_info_functions(info, &functions);
	vec_each(function, &functions) {
		debug_info_lines_at(info, function->offset, &lines, &(uint64_t){ UINT64_MAX });
		if (lines.count && vec_last(&lines)->number)
			read_function(profile, binary, function, vec_last(&lines));
	}
	vec_free(&functions);
	vec_free(&lines);
}

/* A packed stream's files go with it, so this cannot wait for the output. */
static void read_files(struct profile_input *input, struct profile_binary *binary,
		       const struct image_record *image)
{
	bool segments =
		input->wants_segments && !binary->segments.count && image->kind == IMAGE_ELF;
	bool lines = input->wants_lines && !binary->rows.count &&
		     input->reader.catalog.stages & STAGE_LINES;

	if ((!segments && !lines) || !binary_is_named(binary, input->binary))
		return;

	struct debug_info *info = debug_info_open(input->image_files, image);

	if (segments && debug_info_file(info))
		read_segments(binary, debug_info_file(info));
	if (lines)
		read_rows(input->profile, binary, info);
	if (lines && binary->rows.count)
		read_functions(input->profile, binary, info);
	debug_info_close(info);
}

static struct error *begin(void *self, uint32_t stages)
{
	struct profile_input *input = self;

	flow_reader_init(&input->reader, stages, &counter_visitor, &input->counter);
	input->counter = (struct counter){ input->profile, .catalog = &input->reader.catalog };
	input->partial =
		(struct partial_reader){ input->profile, .catalog = &input->reader.catalog };
	input->image_files = image_files_new();
	TRY(error_within(stream_require(stages, input->needs), "%s",
			 stages & STAGE_PROFILE
				 ? "a partial profile, made too early for this format"
				 : "this format needs names"));
	input->profile->stages &= stages;
	return NULL;
}

static struct error *take_frame(void *self, const struct frame *frame, const struct record *record)
{
	struct profile_input *input = self;

	if (input->reader.catalog.stages & STAGE_PROFILE) {
		TRY(catalog_add(&input->reader.catalog, frame, record));
		return partial_read(&input->partial, frame);
	}
	if (input->wants_segments || input->wants_lines)
		TRY(image_files_add(input->image_files, record));
	return flow_read(&input->reader, frame, record);
}

static struct error *end(void *self, UNUSED enum status status)
{
	struct profile_input *input = self;
	binary_vec *binaries = &input->counter.binaries;
	unsigned kinds = input->partial.kinds;

	counter_finish(&input->counter, &input->reader);
	if (kinds & 1U << COUNTS_RANGES && !(kinds & 1U << COUNTS_BLOCKS))
		input->profile->has_blocks = false;
	for (size_t id = 1; id < binaries->count; id++)
		if (binaries->items[id])
			read_files(input, binaries->items[id],
				   &input->reader.catalog.images.items[id]);
	vec_free(binaries);
	image_files_free(input->image_files);
	flow_reader_free(&input->reader);
	return NULL;
}

const struct stream_handler profile_reading = {
	.needs = STAGE_DECODE,
	.takes_counts = true,
	.begin = begin,
	.frame = take_frame,
	.end = end,
};
