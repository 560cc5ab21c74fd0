#include "profile/files.h"

#include <elf.h>

#include "flow/code_walk.h"
#include "flow/disasm.h"
#include "image/elf/demangle.h"

void read_segments(struct profile_binary *binary, const struct image_record *image,
		   const struct debug_info *info)
{
	image_segment_vec segments = { 0 };
	const struct binary *file = debug_info_file(info);

	debug_info_segments(info, &segments);
	/* Without vmlinux, all that is known of a kernel is where its text begins. */
	if (image->kind == IMAGE_KERNEL && !segments.count && image->text)
		vec_push(&segments, (struct image_segment){ image->text, -image->text, image->text,
							    .executable = true });
	vec_each(from, &segments) {
		bool movable = image->kind == IMAGE_ELF && file && file->type == ET_DYN;
		struct counts_segment segment = {
			.offset = from->offset,
			.size = from->size,
			.address = image->kind == IMAGE_MODULE ? from->file_offset : from->address,
			.flags = (from->executable ? SEGMENT_EXECUTABLE : 0U) |
				 (movable ? SEGMENT_MOVABLE : 0U),
		};

		table_get(&binary->segments, &segment);
	}
	vec_free(&segments);
}

struct source_reader {
	struct profile *profile;
	struct profile_binary *binary;
	struct debug_info *info;
	struct disassembler disassembler;
	source_line_vec lines;
	/* The linkage names of the functions that have code of their own. */
	struct names out_of_line;
};

static void add_function(struct source_reader *reader, struct symbol_record symbol,
			 const struct source_line *line)
{
	autofree char *demangled = demangle(symbol.linkage_name);

	symbol.name = demangled ? demangled : symbol.linkage_name;
	function_set_line(profile_function(reader->profile, reader->binary, &symbol),
			  (struct profile_line){ names_intern(&reader->profile->names, line->file),
						 line->number });
}

/* A function's first instruction may have been inlined into it, from another file. */
static void read_functions(struct source_reader *reader)
{
	source_line_vec *lines = &reader->lines;
	function_vec functions = { 0 };

	debug_info_functions(reader->info, &functions);
	vec_each(function, &functions) {
		debug_info_lines_at(reader->info, function->offset, lines,
				    &(uint64_t){ UINT64_MAX });
		if (function->is_part || !lines->count || !vec_last(lines)->number)
			continue;

		const struct source_line *own = vec_last(lines);
		const char *name = function->linkage_name;

		names_intern(&reader->out_of_line,
			     *own->linkage_name ? own->linkage_name : own->function);
		add_function(reader,
			     (struct symbol_record){ .offset = function->offset,
						     .size = function->size,
						     .linkage_name = name },
			     own);
	}
	vec_free(&functions);
}

/* Otherwise the lines of a function that is only inlined would pass for another's. */
static void read_inlined(struct source_reader *reader, uint64_t offset)
{
	source_line_vec *lines = &reader->lines;

	debug_info_lines_at(reader->info, offset, lines, &(uint64_t){ UINT64_MAX });
	for (size_t i = 0; i + 1 < lines->count; i++) {
		const struct source_line *line = &lines->items[i];
		const char *name = *line->linkage_name ? line->linkage_name : line->function;

		if (line->number && *name &&
		    !(reader->out_of_line.table.count &&
		      table_find(&reader->out_of_line.table, name)))
			add_function(reader,
				     (struct symbol_record){ .offset = COUNTS_OUTSIDE,
							     .linkage_name = name },
				     line);
	}
}

/* Rows that follow one another share a walk, since an IT block may span them. */
static void read_conditions(struct source_reader *reader, struct code_walk *walk,
			    const struct line_row *row)
{
	if (walk->next != row->offset)
		*walk = (struct code_walk){ reader->info, .next = row->offset };
	walk->end = add_saturating(row->offset, row->size);
	while (walk->next < walk->end && code_walk_next(walk))
		if (is_conditional_branch(&reader->disassembler, &walk->site, walk->it_state))
			table_get(&reader->binary->conditions, &walk->site.offset);
}

void read_source(struct profile *profile, struct profile_binary *binary,
		 const struct catalog *catalog, struct debug_info *info)
{
	struct source_reader reader = { profile, binary, info, .disassembler.catalog = catalog };
	struct code_walk walk = { .info = info };
	const char *file = NULL, *name = NULL;
	line_row_vec rows = { 0 };

	debug_info_line_rows(info, &rows);
	if (rows.count)
		read_functions(&reader);
	vec_each(row, &rows) {
		if (!row->size || !row->number)
			continue;
		if (row->file != file)
			name = names_intern(&profile->names, file = row->file);
		table_get(&binary->rows,
			  &(struct profile_row){ row->offset, row->size, { name, row->number } });
		read_inlined(&reader, row->offset);
		read_conditions(&reader, &walk, row);
	}
	vec_free(&rows);
	vec_free(&reader.lines);
	names_free(&reader.out_of_line);
	disassembler_free(&reader.disassembler);
}
