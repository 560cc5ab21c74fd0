/* Files in memory, for a target that runs one stage after another. */
#pragma once

#include "stream/reader.h"

int scratch_file(const void *data, size_t size);

/*
 * Gives the first stream right checksums, which no mutation would find. Returns its length, or 0
 * if it is cut or of a version that has none.
 */
size_t scratch_mend_checksums(uint8_t *data, size_t size);

/* A file of the streams, with their checksums mended, so that a mutation reaches the stage. */
int scratch_stream(const uint8_t *data, size_t size);

/* Returns a descriptor from which to read what is written to `out`. */
int scratch_open(struct output *out);

/* Closes both, and returns the output as a string of `*size` bytes. */
char *scratch_close(struct output *out, int fd, size_t *size);

/* Reads the streams in a file from its start. `relay` may be NULL. */
enum status scratch_feed(int fd, const struct stream_handler *handler, void *self,
			 struct output *relay);
