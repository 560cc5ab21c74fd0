/* What the generator needs to know of an ELF file. */
#pragma once

#include "util.h"

enum {
	PAGE_BYTES = 4096
};

/* An executable segment, widened to whole pages as the loader maps it. */
struct segment {
	uint64_t address, offset, size;
};

struct symbol {
	char *name;
	uint64_t value;
};

struct binary {
	char *path;
	bool is_64bit;
	bool position_independent;
	uint64_t entry;
	uint64_t code_start; /* the first executable segment's address, not rounded */
	char *interpreter;
	struct bytes build_id;
	LIST(struct segment) segments;
	LIST(struct symbol) symbols;
};

/* Reads each path once. Gives NULL unless it names a regular ELF file. */
const struct binary *binary_find(const char *path);
const struct binary *binary_require(const char *path);
const struct symbol *binary_symbol(const struct binary *binary, const char *name);
