/*
 * Buffered output. The first failure is kept in `error` and later writes are dropped, so writers
 * check nothing: the input loop and output_close() do.
 */
#pragma once

#include "base/error.h"
#include "base/vec.h"

#define OUTPUT_BUFFER (256 * KIB)
#define OUTPUT_DIRECT (64 * KIB) /* a write of this size is not copied to the buffer */

struct output {
	const char *name; /* borrowed */
	int fd;
	struct error *_Atomic error;
	bool is_private;	    /* output_make_private() has been called */
	void (*before_write)(void); /* the caller may set it after opening */

	/* private */
	byte_vec buffer, compressed;
	struct ZSTD_CCtx_s *zstd;
	struct spool *spool;
	struct deferred_write *deferred;
	char *path;	 /* what the file is called once it is complete */
	char *temporary; /* its name until then, where a file cannot be nameless */
	bool keeps_partial;
};

/* A NULL or "-" path is stdout. A regular file gets its name only from output_close(). */
struct error *output_open(struct output *out, const char *path);

/* Takes over a descriptor. */
void output_adopt(struct output *out, int fd, const char *name);

void output_compress(struct output *out);

/* From now on a slow reader does not block the writer: see spool.h. */
struct error *output_spool(struct output *out, const char *directory);

/* From now on output_defer() uses a thread. */
void output_start_thread(struct output *out);

typedef void output_work(void *self, struct output *out);

/*
 * Calls `work` to write what comes next, to the output that it is given. With a thread, that may go
 * on until the next output_defer() or output_wait(); the caller's own writes still land after it.
 */
void output_defer(struct output *out, output_work *work, void *self);
void output_wait(struct output *out);

/*
 * For what cannot be made again. A file takes a temporary name at once, and keeps it unless it is
 * completed. Returns that name, which lasts until output_close(); NULL for any other output.
 */
const char *output_keep_partial(struct output *out);

/* Closes a regular file, stdout too, to group and others. Call it before writing a secret. */
void output_make_private(struct output *out);

/* Writes what is buffered and frees everything. A file that is not `complete` never appears. */
struct error *output_close(struct output *out, bool complete);

void output_write(struct output *out, const void *data, size_t size);
void output_printf(struct output *out, const char *format, ...) PRINTF(2, 3);

/* Makes all that was written available to the reader. */
void output_flush(struct output *out);

/* Empties the buffer; a compressor may still hold some of it. */
void output_drain(struct output *out);

/* For formatting in place: room for `size` bytes. Pass the end of those used to output_commit(). */
static inline char *output_reserve(struct output *out, size_t size)
{
	if (unlikely(out->buffer.count + size > OUTPUT_BUFFER))
		output_drain(out);
	return (char *)vec_reserve(&out->buffer, size);
}

/* Where the room that the last output_reserve() gave really ends. */
static inline char *output_limit(const struct output *out)
{
	return (char *)out->buffer.items + out->buffer.capacity;
}

static inline void output_commit(struct output *out, const char *end)
{
	out->buffer.count = (size_t)(end - (char *)out->buffer.items);
}
