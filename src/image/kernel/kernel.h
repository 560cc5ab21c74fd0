/*
 * A kernel and its modules. They patch themselves, so their code comes from kcore where there is
 * one, and their files then give only names and lines.
 */
#pragma once

#include "image/kernel/boot.h"
#include "image/loaded.h"

/* The host's or a guest's. A zeroed one is ready. */
struct kernel {
	struct loaded *image; /* of its latest map, or NULL */

	/* private */
	struct boot boot;
	bool boot_sought;
	const struct loaded *symbols_of;
	struct symbols symbols;
};

/* Gives an image, whose files have been looked for, its slide and code. The kernel's goes first. */
void kernel_load(struct kernel *kernel, const struct finder *finder, struct loaded *loaded);
void kernel_free(struct kernel *kernel);
