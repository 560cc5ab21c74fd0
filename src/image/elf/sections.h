/* The sections of an ELF file, and the entries of its symbol and relocation tables. */
#pragma once

#include <gelf.h>

#include "image/elf/binary.h"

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
	bool undefined;
};

struct relocation {
	uint64_t offset;
	int64_t addend; /* 0 in an SHT_REL table */
	uint32_t type, symbol;
};

/* The first table of a type, SHT_SYMTAB or SHT_DYNSYM; one with no entries if there is none. */
struct symbol_table symbol_table_of(const struct binary *binary, uint32_t type);

/* Both return false past the end, or if there is no such table. */
bool symbol_table_get(const struct symbol_table *table, size_t index, struct table_symbol *symbol);
bool relocation_get(Elf_Scn *section, size_t index, struct relocation *relocation);

/* The first section with that name and any bytes in the file; or NULL. */
Elf_Scn *binary_section(const struct binary *binary, const char *name);

/* These take NULL, and then give zeros or "". Bytes and names last as long as the binary. */
GElf_Shdr section_header(Elf_Scn *section);
struct bytes section_bytes(Elf_Scn *section);
const char *section_name(const struct binary *binary, Elf_Scn *section);

#define section_each(section, binary)                                                              \
	for (Elf_Scn * (section) = NULL; ((section) = elf_nextscn((binary)->elf, section));)
