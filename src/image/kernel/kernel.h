/*
 * A kernel, its modules and the code that it generates. They patch themselves, so their code comes
 * from kcore where there is one, and their files then give only names and lines.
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

/* The host's kallsyms and kcore. The first call looks for them. */
const struct boot *kernel_boot(struct kernel *kernel, const struct finder *finder);

/*
 * Gives an image, whose files have been looked for, its slide and code. The kernel's own goes
 * first, and for the host kernel_boot() before that.
 */
void kernel_load(struct kernel *kernel, const struct finder *finder, struct image *image);

/*
 * Appends the maps that an open host kernel implies: that of KPTI's trampoline, and if the
 * recording does not place the kernel, those of what kallsyms has loaded. `names` holds their
 * paths.
 */
void kernel_add_maps(struct kernel *kernel, struct names *names, map_vec *maps);
void kernel_free(struct kernel *kernel);
