#include "image/elf/symbols.h"

#include "image/elf/demangle.h"
#include "image/elf/sections.h"

#define PAGE UINT64_C(4096)

/* $x, $a, $t and $d only tell code from data. Hidden labels and .L ones are a compiler's own. */
static bool names_code(const struct table_symbol *symbol)
{
	const char *name = symbol->name;

	if (!*name || symbol->section == SHN_UNDEF)
		return false;
	if (symbol->type == STT_FUNC || symbol->type == STT_GNU_IFUNC)
		return true;
	return symbol->type == STT_NOTYPE && *name != '$' && !starts_with(name, ".L") &&
	       symbol->visibility != STV_HIDDEN && symbol->visibility != STV_INTERNAL;
}

static bool is_mapping_symbol(const char *name)
{
	return name[0] == '$' && name[1] && strchr("xatd", name[1]) && (!name[2] || name[2] == '.');
}

bool symbols_add_elf(struct symbols *symbols, const struct binary *binary, uint32_t table_type,
		     const placement *sections)
{
	struct symbol_table table = symbol_table_of(binary->elf, table_type);
	struct table_symbol symbol;
	uint32_t source = 0;

	for (size_t i = 0; symbol_table_get(&table, i, &symbol); i++) {
		GElf_Shdr section = section_header(elf_getscn(binary->elf, symbol.section));
		uint64_t base = 0;

		if (sections)
			base = symbol.section < sections->count ? sections->items[symbol.section]
								: UNPLACED;
		source += symbol.type == STT_FILE;
		/* Firmware keeps the functions that run from RAM among its data. */
		if (base == UNPLACED ||
		    !(section.sh_flags & (symbol.type == STT_FUNC ? SHF_ALLOC : SHF_EXECINSTR)))
			continue;

		uint64_t limit = (sections ? base : section.sh_addr) + section.sh_size;

		if (is_mapping_symbol(symbol.name))
			ranges_add(&symbols->mapping, base + symbol.value, limit,
				   (uint8_t)symbol.name[1]);
		else if (names_code(&symbol))
			vec_push(&symbols->all, (struct symbol){ .address = base + symbol.value,
								 .size = symbol.size,
								 .limit = limit,
								 .name = symbol.name,
								 .source = source,
								 .binding = symbol.binding,
								 .thumb = symbol.thumb });
	}
	return table.entries;
}

/* Ties go by the names' places, which keeps the order of the string table. */
static int compare_addresses(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;

	return COMPARE(a->address, b->address) ?: COMPARE((uintptr_t)a->name, (uintptr_t)b->name);
}

static int rank_of(const struct symbol *symbol)
{
	return (symbol->size != 0) << 2 | (symbol->binding != STB_WEAK) << 1 |
	       (symbol->binding == STB_GLOBAL);
}

/* Sized, then strong, then global, then with fewer leading underscores, then longer. */
static bool is_better(const struct symbol *a, const struct symbol *b)
{
	if (rank_of(a) != rank_of(b) || strcmp(a->name, b->name) == 0)
		return rank_of(a) > rank_of(b);

	autofree char *a_demangled = demangle(a->name), *b_demangled = demangle(b->name);
	const char *a_name = a_demangled ?: a->name, *b_name = b_demangled ?: b->name;

	return (COMPARE(strspn(b_name, "_"), strspn(a_name, "_"))
			?: COMPARE(strlen(a_name), strlen(b_name))) > 0;
}

static bool share_a_module(const struct symbol *a, const struct symbol *b)
{
	return strcmp(a->module ?: "", b->module ?: "") == 0;
}

/* The last symbol that kallsyms has for a module gets the rest of its page, and one more. */
static uint64_t end_of(const struct symbol *symbol, const struct symbol *next)
{
	uint64_t end = next ? next->address : UINT64_MAX;

	if (symbol->size)
		return add_saturating(symbol->address, symbol->size);
	if (symbol->limit)
		return MIN(end, symbol->limit);
	if (next && share_a_module(symbol, next))
		return end;
	return MIN(end, add_saturating(symbol->address / PAGE * PAGE, 2 * PAGE));
}

void symbols_index(struct symbols *symbols)
{
	const struct symbol *all = symbols->all.items;
	size_t count = symbols->all.count;
	uint64_t function_end = 0;

	vec_sort(&symbols->all, compare_addresses);
	for (size_t best = 0, next; best < count; best = next) {
		for (next = best + 1; next < count && all[next].address == all[best].address;
		     next++)
			if (is_better(&all[next], &all[best]))
				best = next;

		uint64_t end = end_of(&all[best], next < count ? &all[next] : NULL);

		if (all[best].size)
			function_end = MAX(function_end, end);
		else if (all[best].address < function_end)
			continue; /* a label inside a function */
		ranges_add(&symbols->ranges, all[best].address, end, best);
	}
	ranges_index(&symbols->ranges);
	ranges_index(&symbols->mapping);
}

/* The functions of one name, for a name that has parts. */
struct split_function {
	const char *name;
	VEC(const struct symbol *) symbols;
};

void symbols_free(struct symbols *symbols)
{
	vec_each(string, &symbols->strings)
		free(*string);
	vec_free(&symbols->strings);
	vec_free(&symbols->all);
	vec_free(&symbols->ranges);
	vec_free(&symbols->mapping);
	table_free(&symbols->globals);
	table_each(struct split_function, function, &symbols->split)
		vec_free(&function->symbols);
	table_free(&symbols->split);
}

struct global_symbol {
	const char *name;
	const struct symbol *symbol;
	bool ambiguous;
};

const struct symbol *symbols_global(struct symbols *symbols, const char *name)
{
	struct global_symbol *global;

	if (!symbols->globals.entry_size) {
		symbols->globals = STRING_TABLE(struct global_symbol);
		vec_each(symbol, &symbols->all) {
			if (symbol->binding == STB_LOCAL)
				continue;
			global = table_get(&symbols->globals, symbol->name);
			global->ambiguous |=
				global->symbol && global->symbol->address != symbol->address;
			global->symbol = symbol;
		}
	}
	global = table_find(&symbols->globals, name);
	return global && !global->ambiguous ? global->symbol : NULL;
}

/* GCC, LLVM and BOLT end a part's name with one of these, and perhaps with a number. */
static char *parent_name(const char *name)
{
	static const char *const suffixes[] = { ".cold", ".warm", ".eh", ".__part" };

	for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.'))
		for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++)
			if (starts_with(dot, suffixes[i]) && strchr(".", dot[strlen(suffixes[i])]))
				return must_have(strndup(name, (size_t)(dot - name)));
	return NULL;
}

static void index_split_functions(struct symbols *symbols)
{
	struct split_function *function;

	symbols->split = STRING_TABLE(struct split_function);
	vec_each(symbol, &symbols->all) {
		autofree char *name = parent_name(symbol->name);

		if (name)
			table_get(&symbols->split, name);
	}
	vec_each(symbol, &symbols->all)
		if ((function = table_find(&symbols->split, symbol->name)))
			vec_push(&function->symbols, symbol);
}

/* Static functions share names, so that of the part's own source file goes first. */
const struct symbol *symbols_parent(struct symbols *symbols, const struct symbol *part)
{
	autofree char *name = parent_name(part->name);
	const struct symbol *best = NULL;

	if (!name)
		return NULL;
	if (!symbols->split.entry_size)
		index_split_functions(symbols);

	const struct split_function *function = table_get(&symbols->split, name);

	vec_each(each, &function->symbols) {
		if (!share_a_module(*each, part))
			continue;
		if ((*each)->binding == STB_LOCAL && (*each)->source == part->source)
			return *each;
		if (!best || (*each)->binding != STB_LOCAL)
			best = *each;
	}
	return best;
}
