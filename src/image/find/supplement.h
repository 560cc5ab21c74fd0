/* dwz moves what several debug files have in common to one more, which each of them names. */
#pragma once

#include "image/embedded_files.h"

struct supplement_link {
	const char *path;
	struct bytes build_id; /* empty if the file has no link */
};

struct supplement_link supplement_link_of(const struct binary *debug_file);

/* Looks among the embedded files, and in the tree or cache that holds the debug file. Or NULL. */
struct binary *supplement_open(const struct embedded_files *embedded,
			       const struct binary *debug_file);
