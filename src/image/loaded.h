/* What the library keeps behind a struct image. */
#pragma once

#include "image/elf/ranges.h"
#include "image/find/finder.h"

struct loaded {
	struct image image;
	struct map_record map; /* the first that showed it */
	void *storage;	       /* of the map */

	/* Each is NULL if there is none that can be used. */
	struct binary *file, *debug_file, *supplement, *kcore;
	const struct binary *kallsyms;
	struct binary *rejected;

	/* The offsets at which code is known. Each range's value is its place in `code`. */
	range_vec known;
	const uint8_t *code;
	byte_vec relocated; /* a module's code */
};

static inline const struct loaded *loaded_of(const struct image *image)
{
	return (const struct loaded *)image;
}

/* The path under which its files are embedded. */
static inline const char *loaded_key(const struct loaded *loaded)
{
	if (loaded->image.record.kind != IMAGE_KERNEL)
		return loaded->map.path;
	return loaded->map.kind == MAP_GUEST ? GUEST_KERNEL : HOST_KERNEL;
}
