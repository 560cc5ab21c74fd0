/* The text of source files, by the paths that line tables give. */
#pragma once

#include "base/table.h"

/* A zeroed one is ready for use. All members are private. */
struct source_files {
	struct table files;
	size_t bytes;
};

/*
 * A line, counted from 1, as printable text with its tabs expanded; the caller frees it. NULL if
 * the path is not that of a readable file of at most 16 MiB, or the file has no such line.
 */
char *source_files_line(struct source_files *sources, const char *path, uint32_t number);
void source_files_free(struct source_files *sources);
