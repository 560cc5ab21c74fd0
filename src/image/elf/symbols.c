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

bool symbols_add_elf(struct symbols *symbols, const struct binary *binary, uint32_t table_type,
		     const placement *sections)
{
	struct symbol_table table = symbol_table_of(binary, table_type);
	struct table_symbol symbol;

	for (size_t i = 0; symbol_table_get(&table, i, &symbol); i++) {
		GElf_Shdr section = section_header(elf_getscn(binary->elf, symbol.section));
		uint64_t base = 0;

		if (sections)
			base = symbol.section < sections->count ? sections->items[symbol.section]
								: UNPLACED;
		if (!names_code(&symbol) || !(section.sh_flags & SHF_EXECINSTR) || base == UNPLACED)
			continue;
		vec_push(&symbols->all,
			 (struct symbol){ .address = base + symbol.value,
					  .size = symbol.size,
					  .limit = (sections ? base : section.sh_addr) +
						   section.sh_size,
					  .name = symbol.name,
					  .binding = symbol.binding });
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
}

void symbols_free(struct symbols *symbols)
{
	vec_each(string, &symbols->strings)
		free(*string);
	vec_free(&symbols->strings);
	vec_free(&symbols->all);
	vec_free(&symbols->ranges);
	table_free(&symbols->globals);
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
