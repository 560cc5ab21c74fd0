/* Source lines and inlined calls from DWARF, by address. A unit is read when it is first needed. */
#pragma once

#include "image/elf/symbols.h"

/* A row of a line table, which lasts until the next. */
struct line_row {
	uint64_t offset, size; /* the size is 0 if the next row has the same offset */
	const char *file;
	uint32_t number;
	bool is_statement;
};

/* A line, and the function that it is in. */
struct source_line {
	const char *file, *function;
	uint32_t number;	  /* 0, with no file, for inlined code that has no line */
	const char *linkage_name; /* of the function; "" where the DWARF has none */
};

typedef VEC(struct line_row) line_row_vec;
typedef VEC(struct source_line) source_line_vec;

struct lines;

/*
 * NULL if the file has no DWARF. `supplement` is the file that dwz made it share, or NULL. Both
 * must have their DWARF expanded, and stay open. No code lies below `lowest`: a linker leaves the
 * DWARF of the functions that it drops at address 0. Where code does lie at 0, the indexed
 * `symbols` tell which DWARF is its own.
 */
struct lines *lines_open(const struct binary *file, const struct binary *supplement,
			 const struct symbols *symbols, uint64_t lowest);
void lines_close(struct lines *lines);

/* As debug_info_lines_at() and debug_info_line_rows(), but with addresses for offsets. */
void lines_at(struct lines *lines, uint64_t address, source_line_vec *found, uint64_t *until);
void lines_rows(struct lines *lines, line_row_vec *rows);
