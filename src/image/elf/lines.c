#include "image/elf/lines.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "base/table.h"
#include "image/elf/demangle.h"
#include "image/elf/line_program.h"
#include "image/elf/sections.h"

#define MAX_NESTING 256
#define NO_SCOPE SIZE_MAX

/* A function, or a copy of one inlined into `caller`. */
struct dwarf_scope {
	Dwarf_Die die;
	size_t caller;
	const char *name, *linkage_name; /* NULL until they are needed */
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

/* Of all that claims address 0, what really lies there. DIEs go by their `addr`, or NULL. */
struct code_at_zero {
	const void *unit, *function;
	size_t sequence; /* the index of its first row */
	uint64_t end;
	int64_t rank;
};

struct lines {
	Dwarf *dwarf, *supplement;
	struct bytes debug_line;
	line_state_vec states; /* of the unit that was run last */
	uint64_t lowest;
	struct code_at_zero zero;
	struct names names; /* of files and functions */
	VEC(struct dwarf_unit) units;
	range_vec unit_ranges; /* not from .debug_aranges, which clang leaves out */
};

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

static const char *linkage_name_of(Dwarf_Die *die)
{
	return string_of(die, DW_AT_linkage_name) ?: string_of(die, DW_AT_MIPS_linkage_name) ?: "";
}

/*
 * Returns whether the entry has any code. It has some at address 0 only if it `may_start_at_zero`.
 */
static bool add_ranges(const struct lines *lines, range_vec *ranges, Dwarf_Die *die, size_t value,
		       bool may_start_at_zero)
{
	size_t before = ranges->count;
	Dwarf_Addr base, start, end;

	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
		if (start ? start >= lines->lowest : may_start_at_zero && end <= lines->zero.end)
			ranges_add(ranges, start, end, value);
	return ranges->count > before;
}

static void run_line_program(struct lines *lines, Dwarf_Die *unit)
{
	Dwarf_Attribute attribute;
	Dwarf_Word offset;

	if (dwarf_formudata(dwarf_attr(unit, DW_AT_stmt_list, &attribute), &offset))
		offset = UINT64_MAX;
	line_program_run(lines->debug_line, offset, &lines->states);
}

/* The index of the row that ends a sequence. */
static size_t end_of_sequence(const struct lines *lines, size_t row)
{
	while (!lines->states.items[row].ends_sequence)
		row++;
	return row;
}

struct zero_search {
	const struct symbols *symbols;
	const void *function;
	int line;
};

/* Looks for the function that has address 0 and the name of a symbol there, or of its clone. */
static int match_function(Dwarf_Die *die, void *self)
{
	struct zero_search *search = self;
	const char *name =
		*linkage_name_of(die) ? linkage_name_of(die) : string_of(die, DW_AT_name);

	if (!name || dwarf_haspc(die, 0) != 1)
		return DWARF_CB_OK;
	for (size_t i = 0; i < search->symbols->all.count && !search->symbols->all.items[i].address;
	     i++) {
		const char *symbol = search->symbols->all.items[i].name;

		if (starts_with(symbol, name) && strchr(".", symbol[strlen(name)])) {
			search->function = die->addr;
			dwarf_decl_line(die, &search->line);
			return DWARF_CB_ABORT;
		}
	}
	return DWARF_CB_OK;
}

/*
 * Ranks each of a unit's sequences that start at 0: by whether the unit defines the symbol there,
 * then by whether it ends where that symbol or another does, then by the nearness of its first
 * line.
 */
static void rank_sequences_at_zero(struct lines *lines, Dwarf_Die *unit,
				   const struct symbols *symbols)
{
	struct zero_search search = { .symbols = symbols };

	dwarf_getfuncs(unit, match_function, &search, 0);
	run_line_program(lines, unit);
	for (size_t first = 0, last; first < lines->states.count; first = last + 1) {
		const struct line_state *row = &lines->states.items[first];
		uint64_t end = lines->states.items[last = end_of_sequence(lines, first)].address;
		const struct range *symbol =
			ranges_find(&symbols->ranges, end - 1, &(uint64_t){ 0 });
		int64_t fit = !symbol || symbol->end != end ? 0 : symbol->start ? 1 : 2;
		int64_t rank = (((search.function ? 3 : 0) + fit) << 33) -
			       llabs((int64_t)row->number - search.line);

		if (!row->address && rank > lines->zero.rank)
			lines->zero = (struct code_at_zero){ unit->addr, search.function, first,
							     end, rank };
	}
}

/* libdw would follow the link itself, to any file, FIFO or device, and verify nothing. */
static void hide_supplement_link(const struct binary *file)
{
	Elf_Scn *link = section_named(file->elf, ".gnu_debugaltlink");
	/* Which of the two it reads depends on its version. */
	Elf_Data *converted = elf_getdata(link, NULL), *raw = elf_rawdata(link, NULL);

	if (converted && raw)
		converted->d_size = raw->d_size = 0;
}

struct lines *lines_open(const struct binary *file, const struct binary *supplement,
			 const struct symbols *symbols, uint64_t lowest)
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
	lines->debug_line = section_bytes(section_named(file->elf, ".debug_line")
						  ?: section_named(file->elf, ".zdebug_line"));
	if (!lowest && symbols->all.count && !symbols->all.items[0].address)
		for (Dwarf_CU *cu = NULL;
		     dwarf_get_units(dwarf, cu, &cu, NULL, NULL, &die, NULL) == 0;)
			if (die.addr && dwarf_haspc(&die, 0) == 1)
				rank_sequences_at_zero(lines, &die, symbols);
	for (Dwarf_CU *cu = NULL; dwarf_get_units(dwarf, cu, &cu, NULL, NULL, &die, NULL) == 0;)
		if (die.addr && add_ranges(lines, &lines->unit_ranges, &die, lines->units.count,
					   die.addr == lines->zero.unit))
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
	vec_free(&lines->states);
	vec_free(&lines->units);
	vec_free(&lines->unit_ranges);
	dwarf_end(lines->dwarf);
	dwarf_end(lines->supplement);
	free(lines);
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

/* Leaves out the sequences of what the linker dropped. */
static void read_rows(struct lines *lines, struct dwarf_unit *unit, line_row_vec *rows)
{
	run_line_program(lines, &unit->die);
	for (size_t first = 0, last; first < lines->states.count; first = last + 1) {
		const struct line_state *row = &lines->states.items[first];

		last = end_of_sequence(lines, first);
		if (row->address
			    ? row->address < lines->lowest
			    : unit->die.addr != lines->zero.unit || first != lines->zero.sequence)
			continue;
		for (; !row->ends_sequence && row[1].address >= row->address; row++)
			vec_push(rows,
				 (struct line_row){ row->address, row[1].address - row->address,
						    file_of(unit, row->file), row->number,
						    row->is_statement });
	}
}

/* Inlined calls count only within a function that has code. */
static void read_scopes(const struct lines *lines, struct dwarf_unit *unit, Dwarf_Die *parent,
			size_t within, unsigned depth)
{
	Dwarf_Die die;

	if (depth == MAX_NESTING || dwarf_child(parent, &die))
		return;
	do {
		int tag = dwarf_tag(&die);
		bool inlined = tag == DW_TAG_inlined_subroutine && within != NO_SCOPE;
		size_t scope = tag == DW_TAG_subprogram ? NO_SCOPE : within;

		if ((inlined || tag == DW_TAG_subprogram) &&
		    add_ranges(lines, &unit->scope_ranges, &die, unit->scopes.count,
			       inlined || die.addr == lines->zero.function)) {
			scope = unit->scopes.count;
			vec_push(&unit->scopes,
				 (struct dwarf_scope){ .die = die,
						       .caller = inlined ? within : NO_SCOPE });
		}
		read_scopes(lines, unit, &die, scope, depth + 1);
	} while (dwarf_siblingof(&die, &die) == 0);
}

static void index_unit(struct lines *lines, struct dwarf_unit *unit)
{
	unit->indexed = true;
	read_rows(lines, unit, &unit->rows);
	vec_each(row, &unit->rows)
		ranges_add(&unit->row_ranges, row->offset, row->offset + row->size,
			   (size_t)(row - unit->rows.items));
	ranges_index(&unit->row_ranges);
	read_scopes(lines, unit, &unit->die, NO_SCOPE, 0);
	ranges_index(&unit->scope_ranges);
}

static void name_line(struct names *names, struct dwarf_scope *scope, struct source_line *line)
{
	if (!scope->name) {
		autofree char *demangled = demangle(linkage_name_of(&scope->die));

		scope->name = names_intern(names, demangled ?: string_of(&scope->die, DW_AT_name) ?: "");
		scope->linkage_name = names_intern(names, linkage_name_of(&scope->die));
	}
	line->function = scope->name;
	line->linkage_name = scope->linkage_name;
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

	range = ranges_find(&unit->scope_ranges, address, until);
	if (!row->number && (!range || unit->scopes.items[range->value].caller == NO_SCOPE))
		return;
	vec_push(found, (struct source_line){ row->number ? row->file : "", "", row->number, "" });
	for (size_t index = range ? range->value : NO_SCOPE; index != NO_SCOPE;) {
		struct dwarf_scope *scope = &unit->scopes.items[index];

		name_line(&lines->names, scope, vec_last(found));
		if ((index = scope->caller) != NO_SCOPE)
			vec_push(found,
				 (struct source_line){
					 file_of(unit, number_of(&scope->die, DW_AT_call_file)), "",
					 number_of(&scope->die, DW_AT_call_line), "" });
	}
}

void lines_rows(struct lines *lines, line_row_vec *rows)
{
	line_row_vec all = { 0 };

	for (size_t i = 0; i < lines->units.count; i++) {
		all.count = 0;
		read_rows(lines, &lines->units.items[i], &all);
		vec_each(row, &all) {
			uint64_t until = 0;

			if (row->number && ranges_find(&lines->unit_ranges, row->offset, &until))
				vec_push(rows, *row);
		}
	}
	vec_free(&all);
}
