/* An ELF file with symbols and no code, by which gdb names code that has no ELF file of its own. */
#pragma once

#include "base/vec.h"

struct named_code {
	const char *name;
	uint64_t address, size;
	uint32_t image;
	bool thumb;
};

struct code_section {
	uint64_t address, end;
};

/* Set the first two members and leave the rest zero; call symbol_file_make(), then _free(). */
struct symbol_file {
	bool is_64_bit;
	VEC(struct named_code) symbols;

	VEC(struct code_section) sections; /* in the file's order */
	byte_vec bytes;
};

void symbol_file_make(struct symbol_file *file);
void symbol_file_free(struct symbol_file *file);
