/* What else a kcore gives than the kernel's text. A kallsyms here is of the same boot, or NULL. */
#pragma once

#include "image/image.h"
#include "image/kernel/kallsyms.h"

/* Appends the build ID of the kernel in the core at that path, if it can be found. */
void kcore_build_id(const char *path, const struct kallsyms *kallsyms, byte_vec *build_id);

/*
 * The vdso with that build ID or, given none, for that ELF machine. The caller closes it. NULL if
 * the core has none.
 */
struct binary *kcore_vdso(const char *path, const struct kallsyms *kallsyms, struct bytes build_id,
			  uint16_t machine);

/*
 * The known code of an image that comes from a kcore, up to 256 MiB, as a core of its own: the rest
 * is the kernel's data, and not for embedding. The caller closes it. NULL, with a warning, on
 * failure.
 */
struct binary *kcore_excerpt(const struct image *image);
