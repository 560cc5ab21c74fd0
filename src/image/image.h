/* The code of one file, kernel or module, shared by every map of it. An image_cache owns it. */
#pragma once

#include "image/elf/binary.h"
#include "image/elf/ranges.h"
#include "stream/record.h"

/* How a map's path begins for a kernel, and the path under which its files are embedded. */
#define HOST_KERNEL "[kernel.kallsyms]"
#define GUEST_KERNEL "[guest.kernel.kallsyms]"

struct image {
	/*
	 * Its kind and path are known from the start, and the rest once it is open; a dump that
	 * turns out to be ELF then becomes IMAGE_ELF. With a status that is not usable, `file` is
	 * the one that was refused. The ID is left to the stage that writes the record.
	 */
	struct image_record record;
	bool opened;
	uint8_t isas; /* a bit for each enum isa that its code can be in */

	/* Private to src/image. Each binary is NULL if there is none that can be used. */
	struct map_record map; /* the first that showed it */
	void *storage;	       /* of the map */
	const char *key;       /* the path under which its files are embedded */
	struct binary *file, *refused, *debug_file, *supplement;
	struct binary *kcore, *linked; /* a kernel's or module's code, if not that of `file` */
	const struct binary *kallsyms;
	range_vec known; /* the offsets that hold code; each value is its place in the binary */
};

static inline bool image_status_is_usable(enum image_status status)
{
	return status == IMAGE_VERIFIED || status == IMAGE_UNVERIFIED;
}

/* The rest is for an open image, and safe on several threads at once. */

/* The offset at which a map of it begins, from the map record's `start` and `offset`. */
static inline uint64_t image_offset_of_map(const struct image *image, uint64_t start,
					   uint64_t offset)
{
	bool slides = image->record.kind == IMAGE_KERNEL || image->record.kind == IMAGE_MODULE;

	return slides ? start - image->record.slide : offset;
}

/* Returns how many of the bytes from `offset` on are known code; 0 if the image is not usable. */
size_t image_read(const struct image *image, uint64_t offset, void *to, size_t size);

/* Whether an ELF image's entry point is at this offset. */
bool image_enters_at(const struct image *image, uint64_t offset);
