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
	struct binary *kcore, *linked; /* the code, if not that of `file` */
	struct binary *excerpt;	       /* of kcore, for embedding */
	const struct binary *kallsyms;
	range_vec known; /* the offsets that hold code; each value is its place in the binary */
	struct range trampoline; /* KPTI's, in a kernel; the value is the address that it runs at */
	struct code_pages *pages;
};

static inline bool image_status_is_usable(enum image_status status)
{
	return status == IMAGE_VERIFIED || status == IMAGE_UNVERIFIED || status == IMAGE_TRUNCATED;
}

/* For src/image: makes the code readable after a change to `known`; and frees all of an image. */
void image_index_code(struct image *image);
void image_free(struct image *image);

/* The rest is for an open image, and safe on several threads at once. */

/* The offset at which a map of it begins, from the map record's `start` and `offset`. */
uint64_t image_offset_of_map(const struct image *image, uint64_t start, uint64_t offset);

/*
 * Returns how many of the bytes from `offset` on are known code; 0 if the image is not usable.
 * Bytes never change. Once their file is rewritten, those not yet read are unknown, and the user is
 * warned.
 */
size_t image_read(const struct image *image, uint64_t offset, void *to, size_t size);

/* Whether an ELF image's entry point is at this offset. */
bool image_enters_at(const struct image *image, uint64_t offset);
