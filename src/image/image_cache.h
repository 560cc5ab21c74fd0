/*
 * Finds, verifies and holds the images that one stream's maps name. Give it the stream's records in
 * order, ask for each map's image as the map arrives, and open an image when its code is needed.
 * Images last as long as the cache. Its calls are not for several threads at once.
 */
#pragma once

#include "image/find/options.h"
#include "image/image.h"
#include "stream/flow.h"

struct image_cache;

/* Borrows the options. Fails, giving NULL, if a file or directory that they name cannot be used. */
struct error *image_cache_new(struct image_cache **cache, const struct finding_options *options);
void image_cache_free(struct image_cache *cache);

/*
 * Takes in RECORDING, CLOCK, BUILD_ID, FILE and FILE_DATA records. Fails as embedded_files_add()
 * does.
 */
struct error *image_cache_add(struct image_cache *cache, const struct record *record);

/*
 * Gives, one at a time, the maps that no record holds:
 *
 *   - those of --image;
 *   - for a kernel whose code was supplied but which no map names, one at 0 with no size;
 *   - the host kernel's KPTI trampoline, and with no map its modules, for which it is opened;
 *   - the code in jitdumps, up to the time `until`, in the order of time.
 *
 * Call it before each TRACE frame until it returns false, with a time no earlier than that frame's
 * last. The map's strings last as long as the cache.
 */
bool image_cache_next_map(struct image_cache *cache, uint64_t until, struct map_record *map);

/* The image that a map shows: the same one for the same code. Touches no file. */
struct image *image_cache_image(struct image_cache *cache, const struct map_record *recorded);

/* Looks for the image's files, the first time. Its status tells the result. */
void image_cache_open(struct image_cache *cache, struct image *image);

/* A file, with what a FILE record must say for a later stage to find it in the stream. */
struct image_file {
	const struct binary *binary;
	struct file_record record; /* but for its ID, size and permissions */
};

#define MAX_IMAGE_FILES 5

/* Lists the files that give an open image its code, names and lines, and returns their number. */
size_t image_cache_files(struct image_cache *cache, struct image *image, struct image_file *files);
