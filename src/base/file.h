/* System calls on files, with their retries. The caller closes the descriptors that it gets. */
#pragma once

#include "base/error.h"

/*
 * Opens a path that came from a recording, for reading. A FIFO or device is not even opened, since
 * that alone can block or have effects. Returns -1 with errno set, to EINVAL for such a file.
 */
int file_open_regular(const char *path);

/* `directory`, or if that is NULL, $TMPDIR or /tmp. */
const char *file_temporary_directory(const char *directory);

/* A file with no name in that directory, so nothing is left after a kill. */
struct error *file_open_temporary(const char *directory, int *fd);

/* These transfer all the bytes, or return false with errno set. */
bool file_read_at(int fd, void *data, size_t size, uint64_t offset);
bool file_write_at(int fd, const void *data, size_t size, uint64_t offset);
bool file_write(int fd, const void *data, size_t size);
bool file_write_pair(int fd, struct bytes head, struct bytes body);

/* Gives back the disk space of bytes that will not be read again. */
void file_discard(int fd, uint64_t offset, uint64_t size);

/* A large pipe is twice as fast. Does nothing to other files, or if the user's quota is short. */
void file_enlarge_pipe(int fd);
