/* The sections of an ELF file, and the entries of its symbol and relocation tables. */
#pragma once

#include <gelf.h>

#include "base/util.h"

struct symbol_table {
	Elf *elf;
	Elf_Data *entries, *section_numbers;
	size_t names;
};

struct table_symbol {
	const char *name;
	uint64_t value; /* without the bit that marks Thumb code */
	uint64_t size;
	uint32_t section; /* SHN_UNDEF also for an absolute or common symbol */
	uint8_t type, binding, visibility;
	bool undefined, thumb;
};

struct relocation {
	uint64_t offset;
	int64_t addend; /* 0 in an SHT_REL table */
	uint32_t type, symbol;
};

/* The first table of a type, SHT_SYMTAB or SHT_DYNSYM; one with no entries if there is none. */
struct symbol_table symbol_table_of(Elf *elf, uint32_t type);

/* Both return false past the end, or if there is no such table. */
bool symbol_table_get(const struct symbol_table *table, size_t index, struct table_symbol *symbol);
bool relocation_get(Elf_Scn *section, size_t index, struct relocation *relocation);

/* The first section with that name and any bytes in the file; or NULL. */
Elf_Scn *section_named(Elf *elf, const char *name);

/* These take NULL, and then give zeros or "". Bytes and names last as long as the file. */
GElf_Shdr section_header(Elf_Scn *section);
struct bytes section_bytes(Elf_Scn *section);
const char *section_name(Elf *elf, Elf_Scn *section);

#define section_each(section, elf)                                                                 \
	for (Elf_Scn * (section) = NULL; ((section) = elf_nextscn(elf, section));)
