/*
 * A kernel and its modules. They patch themselves, so their code comes from kcore where there is
 * one, and their files then give only names and lines.
 */
#pragma once

#include "image/image.h"
#include "image/kernel/boot.h"

/* The host's or a guest's. A zeroed one is ready. */
struct kernel {
	struct image *image; /* of its latest map, or NULL */

	/* private */
	struct boot boot;
	bool boot_sought;
	const struct image *symbols_of;
	struct symbols symbols;
};

/* Gives an image, whose files have been looked for, its slide and code. The kernel's goes first. */
void kernel_load(struct kernel *kernel, const struct finder *finder, struct image *image);
void kernel_free(struct kernel *kernel);
