/* An ELF file with symbols and no code, by which gdb names code that has no ELF file of its own. */
#pragma once

#include "base/vec.h"

struct named_code {
	const char *name;
	uint64_t address, size;
	uint32_t image;
	bool thumb;
};

struct file_section {
	const char *name;
	uint64_t address, size, flags;
};

/* Set all but `bytes`. Names are borrowed. */
struct symbol_file {
	bool is_64_bit;
	uint64_t entry; /* gdb pairs the sections of two files only if they agree in this */
	VEC(struct named_code) symbols;
	VEC(struct file_section) sections;
	byte_vec bytes;
};

/* Makes up sections that hold the symbols. */
void symbol_file_add_sections(struct symbol_file *file);

/* Sets `bytes`. A symbol that lies in no section of code is left out. */
void symbol_file_make(struct symbol_file *file);
void symbol_file_free(struct symbol_file *file);
