/*
 * As it boots and runs, an arm64 kernel turns branches into other instructions and back. Its file
 * lists the places, but not what was chosen, so no flow can be followed through them.
 */
#pragma once

#include "image/image.h"

/* Entries give places by their distance from the table, which lies at an offset in the image. */
struct site_table {
	struct bytes entries;
	uint64_t offset;
};

/* Takes those places out of the code that is known. */
void patch_sites_forget(struct image *image, struct site_table alternatives,
			struct site_table jump_labels);
