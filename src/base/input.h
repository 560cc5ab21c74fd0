/* A file or pipe, read forward through a window. Input compressed with zstd is expanded. */
#pragma once

#include "base/output.h"

/* This many bytes can be loaded past any that input_peek() returns. */
#define INPUT_SLACK 64

struct input;

/*
 * Called before each read(), which may wait. An error ends the input. A zeroed hook does nothing.
 */
struct input_hook {
	struct error *(*before_read)(void *self, const struct input *in);
	void *self;
};

struct input {
	const char *name; /* borrowed */
	int fd;
	bool regular;	   /* a file, and not a pipe */
	bool seekable;	   /* `position` is an offset in the file, so pread() can look ahead */
	uint64_t position; /* of the next byte, once expanded */
	uint64_t bytes_read, size; /* before expansion; a pipe's size is 0 */
	struct error *error;	   /* see input_error() */
	struct input_hook hook;	   /* the caller may set it after opening */

	/* private */
	byte_vec window;
	byte_vec ahead; /* read from the descriptor, but not yet expanded or copied to the window */
	size_t consumed, ahead_consumed;
	struct ZSTD_DCtx_s *zstd;
	bool started, exhausted, expanding, inside_zstd_frame;
};

/* A NULL or "-" path is stdin. Close the input unless this fails. */
struct error *input_open(struct input *in, const char *path);

/* Takes over a descriptor. */
void input_adopt(struct input *in, int fd, const char *name);
void input_close(struct input *in);

/*
 * The next `size` bytes, valid until the next peek; fewer only at the end or after an error. They
 * keep their alignment, up to 8, from the start of the input or from input_align().
 */
struct bytes input_peek(struct input *in, size_t size);

/*
 * Compression is noticed at the start of the input, and ends at any byte that begins no zstd frame.
 * Call this at other places where it may begin.
 */
void input_detect_compression(struct input *in);

/* All the next bytes that have been read already: no fewer than the last peek gave. */
struct bytes input_held(const struct input *in);

/* Makes the next byte aligned to 8, as the first was. */
void input_align(struct input *in);

/* Moves past bytes, peeked or not. Returns false if the input ends first. */
bool input_skip(struct input *in, uint64_t size);

/* Hands over why a peek came up short: I/O, damaged compression or the hook. NULL at the end. */
struct error *input_error(struct input *in);
