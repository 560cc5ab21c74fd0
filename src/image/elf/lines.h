/* Source lines and inlined calls from DWARF, by address. A unit is read when it is first needed. */
#pragma once

#include "image/debug_info.h"

struct lines;

/*
 * NULL if the file has no DWARF. `supplement` is the file that dwz made it share, or NULL. No code
 * lies below `lowest`: a linker leaves the DWARF of the functions that it drops at address 0.
 */
struct lines *lines_open(const struct binary *file, const struct binary *supplement,
			 uint64_t lowest);
void lines_close(struct lines *lines);

/* As contents_lines_at() and contents_line_rows(), but with addresses for offsets. */
void lines_at(struct lines *lines, uint64_t address, source_line_vec *found, uint64_t *until);
void lines_rows(struct lines *lines, line_row_vec *rows);
