/* Finds, verifies and reads the files that a recording's maps name. */
#pragma once

#include "stream/flow.h"

/* What the user said about where files are. Strings are borrowed, and NULL when not given. */
struct finding_options {
	const char *symfs, *buildid_dir;
	const char *vmlinux, *guest_vmlinux, *kallsyms, *kcore;
	VEC(const char *) images; /* --image FILE[@ADDRESS] */
};

/* One file's code, shared by every map of it. */
struct image {
	/* Its kind and path are known from the start, and the rest once it is open; a dump that
	 * turns out to be ELF then becomes IMAGE_ELF. With a status that is not usable, `file` is
	 * the one that was refused. The ID is left to the stage that writes the record. */
	struct image_record record;
	bool opened;
	uint8_t isas; /* a bit for each enum isa that its code can be in */
};

static inline bool image_status_is_usable(enum image_status status)
{
	return status == IMAGE_VERIFIED || status == IMAGE_UNVERIFIED;
}

/* For one stream. Not for several threads at once, except image_read(). */
struct image_cache;

/* Fails, giving NULL, if a file or directory that the user named cannot be used. */
struct error *image_cache_new(struct image_cache **image_cache,
			      const struct finding_options *options);
void image_cache_free(struct image_cache *image_cache);

/* Takes in RECORDING, BUILD_ID, FILE and FILE_DATA records, and ignores the others. */
struct error *image_cache_add(struct image_cache *image_cache, const struct record *record);

/* The MAP_DUMP maps that --image asked for. */
const struct map_record *image_cache_given_maps(const struct image_cache *image_cache,
						size_t *count);

/*
 * For a recording with no map of the MAP_KERNEL or MAP_GUEST kernel: one that starts at 0 and has
 * no size, if the user or cs-pack supplied that kernel's code; otherwise NULL.
 */
const struct map_record *image_cache_unmapped_kernel(const struct image_cache *image_cache,
						     enum map_kind kind);

/* The image that a map shows: the same one for the same code. Touches no file. */
struct image *image_cache_image(struct image_cache *image_cache, const struct map_record *map);

/* Looks for the image's files, the first time. Its status tells the result. */
void image_cache_open(struct image_cache *image_cache, struct image *image);

/*
 * The offset in an open image at which a map of it begins: `offset` itself for a file, and what
 * enum image_kind says for the kernel and modules. Both arguments are the map record's.
 */
uint64_t image_offset_of_map(const struct image *image, uint64_t start, uint64_t offset);

/* Returns how many of the bytes from `offset` on are known code; 0 if the image is not usable. */
size_t image_read(const struct image *image, uint64_t offset, void *to, size_t size);

/* Whether an ELF image's entry point is at this offset. */
bool image_enters_at(const struct image *image, uint64_t offset);

/* A file, with what a FILE record must say for a library to find it in the stream. */
struct image_file {
	enum file_role role;
	const char *key;
	struct bytes build_id;
	const struct binary *binary;
};

#define MAX_IMAGE_FILES 5

/* Lists the files that give an open image its code, names and lines, and returns their number. */
size_t image_cache_files(struct image_cache *image_cache, struct image *image,
			 struct image_file *files);
