#include "image/elf/lines.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "base/table.h"
#include "image/elf/demangle.h"
#include "image/elf/ranges.h"
#include "image/elf/sections.h"

#define MAX_NESTING 256
#define NO_SCOPE SIZE_MAX

/* A function, or a copy of one inlined into `caller`. */
struct dwarf_scope {
	Dwarf_Die die;
	size_t caller;
	const char *name; /* NULL until it is needed */
};

struct dwarf_unit {
	Dwarf_Die die;
	bool indexed;
	VEC(const char *) files; /* by their numbers; each NULL until it is needed */
	struct names *names;
	VEC(struct dwarf_scope) scopes;
	line_row_vec rows;
	range_vec row_ranges, scope_ranges;
};

struct lines {
	Dwarf *dwarf, *supplement;
	uint64_t lowest;
	struct names names; /* of files and functions */
	VEC(struct dwarf_unit) units;
	range_vec unit_ranges; /* not from .debug_aranges, which clang leaves out */
};

/* Returns whether the entry has any code. */
static bool add_ranges(const struct lines *lines, range_vec *ranges, Dwarf_Die *die, size_t value)
{
	size_t before = ranges->count;
	Dwarf_Addr base, start, end;

	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
		if (start >= lines->lowest)
			ranges_add(ranges, start, end, value);
	return ranges->count > before;
}

/* libdw would follow the link itself, to any file, FIFO or device, and verify nothing. */
static void hide_supplement_link(const struct binary *file)
{
	Elf_Scn *link = binary_section(file, ".gnu_debugaltlink");
	/* Which of the two it reads depends on its version. */
	Elf_Data *converted = elf_getdata(link, NULL), *raw = elf_rawdata(link, NULL);

	if (converted && raw)
		converted->d_size = raw->d_size = 0;
}

struct lines *lines_open(const struct binary *file, const struct binary *supplement,
			 uint64_t lowest)
{
	hide_supplement_link(file);

	Dwarf *dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);

	if (!dwarf)
		return NULL;

	struct lines *lines = xcalloc(1, sizeof(*lines));
	Dwarf_Die die;

	lines->dwarf = dwarf;
	lines->lowest = lowest;
	if (supplement &&
	    (lines->supplement = dwarf_begin_elf(supplement->elf, DWARF_C_READ, NULL)))
		dwarf_setalt(dwarf, lines->supplement);
	for (Dwarf_CU *cu = NULL; dwarf_get_units(dwarf, cu, &cu, NULL, NULL, &die, NULL) == 0;)
		if (die.addr && add_ranges(lines, &lines->unit_ranges, &die, lines->units.count))
			vec_push(&lines->units,
				 (struct dwarf_unit){ .die = die, .names = &lines->names });
	ranges_index(&lines->unit_ranges);
	return lines;
}

void lines_close(struct lines *lines)
{
	if (!lines)
		return;
	vec_each(unit, &lines->units) {
		vec_free(&unit->files);
		vec_free(&unit->scopes);
		vec_free(&unit->rows);
		vec_free(&unit->row_ranges);
		vec_free(&unit->scope_ranges);
	}
	names_free(&lines->names);
	vec_free(&lines->units);
	vec_free(&lines->unit_ranges);
	dwarf_end(lines->dwarf);
	dwarf_end(lines->supplement);
	free(lines);
}

static const char *string_of(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static uint32_t number_of(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word value;

	return dwarf_formudata(dwarf_attr(die, name, &attribute), &value) ? 0 : (uint32_t)value;
}

/* A file's path, joined to the directory of the compilation unless it begins with that. */
static const char *file_of(struct dwarf_unit *unit, size_t index)
{
	Dwarf_Files *files;
	size_t count;

	if (dwarf_getsrcfiles(&unit->die, &files, &count) || index >= count)
		return "";

	const char **path = vec_at(&unit->files, index);

	if (!*path) {
		const char *name = dwarf_filesrc(files, index, NULL, NULL) ?: "";
		const char *directory = string_of(&unit->die, DW_AT_comp_dir) ?: "";
		bool whole = *name == '/' || starts_with(name, directory);
		autofree char *joined = xasprintf("%s/%s", directory, name);

		*path = names_intern(unit->names, whole ? name : joined);
	}
	return *path;
}

static void read_rows(struct dwarf_unit *unit, line_row_vec *rows)
{
	Dwarf_Lines *table;
	size_t count;

	if (dwarf_getsrclines(&unit->die, &table, &count))
		return;
	for (size_t i = 0; i + 1 < count; i++) {
		Dwarf_Line *line = dwarf_onesrcline(table, i);
		Dwarf_Addr start, end;
		Dwarf_Files *files;
		size_t file;
		bool ends, is_statement;
		int number;

		if (dwarf_lineendsequence(line, &ends) || ends || dwarf_lineaddr(line, &start) ||
		    dwarf_lineaddr(dwarf_onesrcline(table, i + 1), &end) ||
		    dwarf_lineno(line, &number) || dwarf_line_file(line, &files, &file) ||
		    dwarf_linebeginstatement(line, &is_statement))
			continue;
		vec_push(rows, (struct line_row){ start, end - start, file_of(unit, file),
						  (uint32_t)number, is_statement });
	}
}

static void read_scopes(const struct lines *lines, struct dwarf_unit *unit, Dwarf_Die *parent,
			size_t within, unsigned depth)
{
	Dwarf_Die die;

	if (depth == MAX_NESTING || dwarf_child(parent, &die))
		return;
	do {
		int tag = dwarf_tag(&die);
		bool inlined = tag == DW_TAG_inlined_subroutine;
		size_t scope = within;

		if ((inlined || tag == DW_TAG_subprogram) &&
		    add_ranges(lines, &unit->scope_ranges, &die, unit->scopes.count)) {
			scope = unit->scopes.count;
			vec_push(&unit->scopes,
				 (struct dwarf_scope){ .die = die,
						       .caller = inlined ? within : NO_SCOPE });
		}
		read_scopes(lines, unit, &die, scope, depth + 1);
	} while (dwarf_siblingof(&die, &die) == 0);
}

static void index_unit(const struct lines *lines, struct dwarf_unit *unit)
{
	unit->indexed = true;
	read_rows(unit, &unit->rows);
	vec_each(row, &unit->rows)
		ranges_add(&unit->row_ranges, row->offset, row->offset + row->size,
			   (size_t)(row - unit->rows.items));
	ranges_index(&unit->row_ranges);
	read_scopes(lines, unit, &unit->die, NO_SCOPE, 0);
	ranges_index(&unit->scope_ranges);
}

static const char *name_of(struct names *names, struct dwarf_scope *scope)
{
	if (!scope->name) {
		const char *linkage_name =
			string_of(&scope->die, DW_AT_linkage_name)
				?: string_of(&scope->die, DW_AT_MIPS_linkage_name);
		autofree char *demangled = demangle(linkage_name ?: "");

		scope->name = names_intern(names, demangled ?: string_of(&scope->die, DW_AT_name) ?: "");
	}
	return scope->name;
}

void lines_at(struct lines *lines, uint64_t address, source_line_vec *found, uint64_t *until)
{
	const struct range *range = ranges_find(&lines->unit_ranges, address, until);

	if (!range)
		return;

	struct dwarf_unit *unit = &lines->units.items[range->value];

	if (!unit->indexed)
		index_unit(lines, unit);
	if (!(range = ranges_find(&unit->row_ranges, address, until)))
		return;

	const struct line_row *row = &unit->rows.items[range->value];

	if (!row->number)
		return;
	vec_push(found, (struct source_line){ row->file, "", row->number });
	range = ranges_find(&unit->scope_ranges, address, until);
	for (size_t index = range ? range->value : NO_SCOPE; index != NO_SCOPE;) {
		struct dwarf_scope *scope = &unit->scopes.items[index];

		vec_last(found)->function = name_of(&lines->names, scope);
		if ((index = scope->caller) != NO_SCOPE)
			vec_push(found,
				 (struct source_line){
					 file_of(unit, number_of(&scope->die, DW_AT_call_file)), "",
					 number_of(&scope->die, DW_AT_call_line) });
	}
}

void lines_rows(struct lines *lines, line_row_vec *rows)
{
	line_row_vec all = { 0 };

	for (size_t i = 0; i < lines->units.count; i++) {
		all.count = 0;
		read_rows(&lines->units.items[i], &all);
		vec_each(row, &all) {
			uint64_t until = 0;

			if (row->number && ranges_find(&lines->unit_ranges, row->offset, &until))
				vec_push(rows, *row);
		}
	}
	vec_free(&all);
}
