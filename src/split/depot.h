/* Keeps a packed stream's files, still compressed, to be embedded in each shard that needs them. */
#pragma once

#include "base/table.h"
#include "image/embedded_files.h"

struct depot {
	VEC(struct kept_file) files;
	struct table paths;
	struct embedded_usage usage;
	int fd;
	uint64_t size;
};

/* What a shard has been given. A zeroed one has nothing. */
struct loan {
	VEC(uint32_t) ids; /* the shard's ID for each of the depot's files, or 0 */
	uint32_t count;
};

void depot_init(struct depot *depot);
void depot_free(struct depot *depot);

/* Takes any record: it keeps files, and learns from maps which of them have one. */
struct error *depot_add(struct depot *depot, const struct record *record);

/* Gives a new shard the files that no map asks for by their path, such as the kernel's. */
struct error *depot_lend_common(const struct depot *depot, struct loan *loan, struct output *out);

/* Writes what the shard lacks of the file that a FILE, FILE_DATA or MAP record is about. */
struct error *depot_lend(const struct depot *depot, struct loan *loan, struct output *out,
			 const struct record *record);
