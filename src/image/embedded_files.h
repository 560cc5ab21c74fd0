/*
 * The files that one stream embeds. They are kept compressed, in a spill, and each is expanded when
 * it is opened. A file's ID is that of its FILE record. A jitdump or perf map has no size, and may
 * grow at any time, also while it is open; close it before the files are freed.
 */
#pragma once

#include "image/elf/binary.h"
#include "stream/record.h"

/* What one FILE_DATA record may expand to. */
#define MAX_EMBEDDED_PIECE (8 * MIB)

struct embedded_usage {
	uint32_t count;
	uint64_t size;
};

/* Counts one more file, or fails because it would pass a limit of cs-pack(1). */
struct error *embedded_usage_add(struct embedded_usage *usage, uint64_t file_size);

struct embedded_files *embedded_files_new(void);
void embedded_files_free(struct embedded_files *files);

/* Takes every record in turn. Fails for a FILE or FILE_DATA that is out of place or too large. */
struct error *embedded_files_add(struct embedded_files *files, const struct record *record);

/* The next whole file that was embedded in a role under a path, or NULL. Begin after NULL. */
const struct file_record *embedded_files_next(const struct embedded_files *files,
					      enum file_role role, const char *path,
					      const struct file_record *after);

/* The caller closes the result. NULL, with errno set, for NULL or if it cannot be expanded. */
struct binary *embedded_files_expand(struct embedded_files *files,
				     const struct file_record *record);

/* The same for the name that any struct binary had, embedded or not. */
struct binary *embedded_files_open(struct embedded_files *files, const char *name, bool grows);

bool name_is_embedded(const char *name);

/* The files that another stream has been given. A zeroed one has none; its user frees `ids`. */
struct embedded_copy {
	VEC(uint32_t) ids; /* that stream's ID for each of the files, or 0 */
	uint32_t count;
};

/* Writes the files that no map asks for by their path, such as the kernel's. */
struct error *embedded_files_copy_common(struct embedded_files *files, struct embedded_copy *copy,
					 struct output *out);

/* Writes what `out` lacks of the files that a FILE, FILE_DATA or MAP record is about. */
struct error *embedded_files_copy_for(struct embedded_files *files, struct embedded_copy *copy,
				      struct output *out, const struct record *record);
