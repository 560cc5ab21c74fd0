/* A queue on disk in front of a descriptor. A thread empties it as fast as the reader allows. */
#pragma once

#include "base/error.h"

struct spool;

struct error *spool_start(struct spool **started, const char *directory, int fd, const char *name);
struct error *spool_write(struct spool *spool, const void *data, size_t size);

/* Waits until the reader has everything, and frees the spool. */
struct error *spool_finish(struct spool *spool);
