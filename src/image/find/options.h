/* What the user said about where files are. */
#pragma once

#include "base/table.h"
#include "stream/record.h"

/* Strings are borrowed, and NULL when not given. */
struct finding_options {
	const char *symfs, *buildid_dir;
	const char *vmlinux, *guest_vmlinux, *kallsyms, *kcore;
	VEC(const char *) images; /* --image FILE[@ADDRESS] */
};

typedef VEC(struct map_record) map_vec;

/*
 * Fails unless each file and directory is there and of the right sort. Appends the maps that
 * --image asks for, whose paths `names` holds.
 */
struct error *finding_options_read(const struct finding_options *options, struct names *names,
				   map_vec *maps);

/* The directory in DIR, DIR,hierarchy or DIR,flat, for the caller to free. */
char *symfs_directory(const char *symfs, bool *flat);
