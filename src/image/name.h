/* What identifies a binary: its path and its build ID. Every option that names one uses this. */
#pragma once

#include "base/error.h"

/*
 * Whether `name` is one of these, for the binary with that recorded path and build ID:
 *
 *   the path, or its last part     /usr/bin/work, work; a final " (deleted)" may be left out
 *   the build ID in hex
 *   a kernel's name                [kernel.kallsyms], [guest.kernel.kallsyms]
 *   a module's name                [netfs], for that or for /lib/modules/.../netfs.ko.xz
 */
bool image_is_named(const char *name, const char *path, struct bytes build_id);

/* One name, tried on each binary in turn. Set `name`, and zero the rest. */
struct image_choice {
	const char *name;
	char *path; /* of the first binary that had the name, or NULL; the caller frees it */
};

/*
 * Sets `chosen` as image_is_named() would. Fails if the name was also that of a different binary
 * at another path; the error lists both.
 */
struct error *image_choose(struct image_choice *choice, const char *path, struct bytes build_id,
			   bool *chosen);

/* Whether a path, "[NAME]" or "DIRECTORY/NAME.ko...", is that of the module with this name. */
bool path_is_of_module(const char *path, const char *module);

/* The length of a recorded path without the " (deleted)" that Linux appends. */
size_t path_length_undeleted(const char *path);

/* Recorders keep a build ID in 20 bytes: a longer one is cut, and old ones pad a shorter one. */
bool build_id_matches(struct bytes recorded, struct bytes actual);

/* Without the zeros that pad one of 8 or 16 bytes. Empty if it is all zeros. */
struct bytes build_id_unpadded(struct bytes recorded);
