/* Files in memory, for a target that runs one stage after another. */
#pragma once

#include "stream/reader.h"

/* Returns a descriptor from which to read what is written to `out`. */
int scratch_open(struct output *out);

/* Closes both, and returns the output as a string of `*size` bytes. */
char *scratch_close(struct output *out, int fd, size_t *size);

/* Reads the streams in a file from its start. `relay` may be NULL. */
enum status scratch_feed(int fd, const struct stream_handler *handler, void *self,
			 struct output *relay);
