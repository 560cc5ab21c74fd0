/* The files that a stream embeds, and the way from a name in an IMAGE record to a file. */
#pragma once

#include "image/elf/binary.h"
#include "stream/record.h"

#define MAX_EMBEDDED_FILES 65536
#define MAX_EMBEDDED_FILE_SIZE (UINT64_C(8) << 30)
#define MAX_EMBEDDED_TOTAL (UINT64_C(32) << 30)

/* What one FILE_DATA record may expand to. */
#define MAX_EMBEDDED_PIECE (8 * MIB)

struct embedded_usage {
	uint32_t count;
	uint64_t size;
};

/* Counts one more file, or fails because it would pass a limit. */
struct error *embedded_usage_add(struct embedded_usage *usage, uint64_t file_size);

/* For one stream. The files share one nameless temporary file. */
struct embedded_files;

struct embedded_files *embedded_files_new(void);
void embedded_files_free(struct embedded_files *embedded);

/* Takes in FILE and FILE_DATA records, and ignores the others. */
struct error *embedded_files_add(struct embedded_files *embedded, const struct record *record);

/* Opens a path, or a name that a struct binary had. Returns NULL with errno set on failure. */
struct binary *embedded_files_open(const struct embedded_files *embedded, const char *name);

/*
 * The ID of the next whole file that was embedded in a role under a recorded path, or 0. Begin with
 * `after` 0.
 */
uint32_t embedded_files_next(const struct embedded_files *embedded, enum file_role role,
			     const char *path, uint32_t after);

const struct file_record *embedded_files_record(const struct embedded_files *embedded, uint32_t id);
struct binary *embedded_files_open_file(const struct embedded_files *embedded, uint32_t id);

bool name_is_embedded(const char *name);
