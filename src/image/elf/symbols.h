/* The names of code, by address. Names point into their binary, which must stay open. */
#pragma once

#include "base/table.h"
#include "image/elf/binary.h"
#include "image/elf/ranges.h"

/* Where each section of a kernel module lies, by its number. */
typedef VEC(uint64_t) placement;
#define UNPLACED UINT64_MAX

struct symbol {
	uint64_t address;
	uint64_t size;	/* 0: it lasts until the next symbol */
	uint64_t limit; /* and no further than this; 0 if the end of its section is not known */
	const char *name;
	const char *module; /* in kallsyms; otherwise NULL */
	uint32_t source;    /* the same for the local symbols of one source file */
	uint8_t binding;
	bool thumb;
};

/* A zeroed one is empty. */
struct symbols {
	VEC(struct symbol) all; /* aliases too; by address, once indexed */
	range_vec ranges;	/* one for each address that has a name; values index `all` */
	range_vec mapping;	/* from mapping symbols; values are 'x', 'a', 't' and 'd' */
	VEC(char *) strings;	/* freed with the table */

	/* private */
	struct table globals, split;
};

/* Adds the functions and labels of a table, SHT_SYMTAB or SHT_DYNSYM; false if there is none. */
bool symbols_add_elf(struct symbols *symbols, const struct binary *binary, uint32_t table_type,
		     const placement *sections);

/* Adds NAME@plt for each PLT entry. The file's indexed `functions` name the indirect ones. */
void symbols_add_plt(struct symbols *symbols, const struct binary *binary,
		     const struct symbols *functions);

/* Call it once, after adding. It picks among aliases as perf does. */
void symbols_index(struct symbols *symbols);
void symbols_free(struct symbols *symbols);

/* NULL unless just one address has a global symbol of this name. */
const struct symbol *symbols_global(struct symbols *symbols, const char *name);

/* The function that NAME.cold or its like was split from, or NULL for any other symbol. */
const struct symbol *symbols_parent(struct symbols *symbols, const struct symbol *part);
