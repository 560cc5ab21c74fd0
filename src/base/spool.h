/*
 * A queue in front of a descriptor, which a thread empties as fast as the reader allows. It is in
 * memory until the reader falls far behind, and then in a temporary file. Only when that file
 * cannot grow does the writer wait, and nothing is lost then either.
 */
#pragma once

#include "base/error.h"

struct spool;

/* Borrows its arguments. A `directory` other than NULL ($TMPDIR or /tmp) is tried at once. */
struct error *spool_start(struct spool **started, const char *directory, int fd, const char *name);

/* Fails if earlier bytes could not be delivered. */
struct error *spool_write(struct spool *spool, const void *data, size_t size);

/* Waits until the reader has everything, and frees the spool. */
struct error *spool_finish(struct spool *spool);
