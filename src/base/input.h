/* A file or pipe, read forward through a window. Input compressed with zstd is expanded. */
#pragma once

#include "base/output.h"

/* This many bytes can be loaded past any that input_peek() returns. */
#define INPUT_SLACK 64

struct input {
	const char *name;
	int fd;
	bool regular;	   /* a file, which Ctrl-C stops, and not a pipe, which is drained */
	bool seekable;	   /* `position` is an offset in the file, so pread() can look ahead */
	uint64_t position; /* of the next byte */

	/* Flushed before each wait for more input. Its failure ends the input. May be NULL. */
	struct output *downstream;

	/* private */
	byte_vec window, compressed;
	size_t consumed, compressed_consumed;
	uint64_t bytes_read;
	struct ZSTD_DCtx_s *zstd;
	bool started, ended, inside_zstd_frame;
	struct error *error;
};

/* A NULL or "-" path is stdin. */
struct error *input_open(struct input *in, const char *path);

/* Takes over a descriptor. */
void input_adopt(struct input *in, int fd, const char *name);
void input_close(struct input *in);

/*
 * The next `size` bytes, valid until the next peek; fewer only at the end or after an error. They
 * are aligned as `position` is, up to 8.
 */
struct bytes input_peek(struct input *in, size_t size);

/* Moves past bytes, peeked or not. Returns false if the input ends first. */
bool input_skip(struct input *in, uint64_t size);

/* Why a peek came up short: an I/O error, damaged compression or Ctrl-C. NULL at a plain end. */
struct error *input_error(struct input *in);
