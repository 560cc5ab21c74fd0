/* A snapshot's device files: cores with their memory, and trace units with their registers. */
#pragma once

#include "demux/ini.h"
#include "stream/record.h"

struct device {
	struct ini ini;
	const char *name, *class, *type; /* "" where the file has none */
	int32_t cpu;			 /* cores count from 0 in the order they are listed */
	bool dumped;
};

/* Takes over the descriptor. Free `ini` after a failure too. */
struct error *device_load(struct device *device, int fd, const char *file);

/* `core` is the one that it traces, or NULL. */
struct error *device_describe_unit(const struct device *device, const struct device *core,
				   struct source_record *unit);

/* Writes a MAP for each of its dumps, unless it has done so. `directory` is absolute. */
struct error *device_write_dumps(struct device *device, const char *directory, struct output *out);

/* The absolute path of a file that a snapshot names; the caller frees it. */
char *snapshot_path(const char *directory, const char *file);

/* Why file_open_regular() failed. */
const char *open_failure(void);
