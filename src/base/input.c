#include "base/input.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>
#include <zstd_errors.h>

#define MAGIC_SIZE sizeof(uint32_t)

/* Small enough that the window stays in the processor's cache. */
#define READ_AHEAD (128 * KIB)

/* What is read ahead has to be moved later, and a large piece is worth a system call alone. */
#define LARGE_PIECE (32 * KIB)
#define READ_AHEAD_OF_LARGE (2 * KIB)

void input_adopt(struct input *in, int fd, const char *name)
{
	struct stat status;

	*in = (struct input){ .name = name, .fd = fd };
	in->regular = !fstat(fd, &status) && S_ISREG(status.st_mode);
	in->seekable = in->regular && lseek(fd, 0, SEEK_CUR) == 0;
	in->size = in->regular ? (uint64_t)status.st_size : 0;
}

struct error *input_open(struct input *in, const char *path)
{
	bool is_stdin = !path || strcmp(path, "-") == 0;
	int fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
			  : open(path, O_RDONLY | O_CLOEXEC);
	const char *name = is_stdin ? "stdin" : path;

	if (fd < 0)
		return error_system("%s", name);
	input_adopt(in, fd, name);
	return NULL;
}

void input_close(struct input *in)
{
	close(in->fd);
	vec_free(&in->window);
	vec_free(&in->ahead);
	ZSTD_freeDCtx(in->zstd);
	error_free(in->error);
}

static size_t stop(struct input *in, struct error *error)
{
	in->exhausted = true;
	in->error = error_first(in->error, error);
	return 0;
}

/* 0 at the end and after an error. */
static size_t read_raw(struct input *in, uint8_t *to, size_t room)
{
	if (in->exhausted)
		return 0;

	struct error *error = in->hook.before_read ? in->hook.before_read(in->hook.self, in) : NULL;
	ssize_t got;

	if (error)
		return stop(in, error);
	do
		got = read(in->fd, to, room);
	while (got < 0 && errno == EINTR);
	if (got <= 0)
		return stop(in, got ? error_system("cannot read") : NULL);
	in->bytes_read += (size_t)got;
	return (size_t)got;
}

/* Reads until `ahead` holds `size` bytes that are not consumed, and returns those that it holds. */
static struct bytes read_ahead(struct input *in, size_t size)
{
	while (in->ahead.count - in->ahead_consumed < size && !in->exhausted) {
		vec_remove(&in->ahead, 0, in->ahead_consumed);
		in->ahead_consumed = 0;

		uint8_t *to = vec_reserve(&in->ahead, READ_AHEAD);

		in->ahead.count += read_raw(in, to, READ_AHEAD);
	}
	return (struct bytes){ in->ahead.items + in->ahead_consumed,
			       in->ahead.count - in->ahead_consumed };
}

/* pzstd begins with a skippable frame. */
static bool is_zstd(struct bytes bytes)
{
	uint32_t magic = bytes.size < MAGIC_SIZE ? 0 : load32(bytes.data);

	return magic == ZSTD_MAGICNUMBER ||
	       (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
}

static size_t stop_expanding(struct input *in, size_t code)
{
	bool too_large = ZSTD_getErrorCode(code) == ZSTD_error_memory_allocation ||
			 ZSTD_getErrorCode(code) == ZSTD_error_frameParameter_windowTooLarge;

	in->expanding = false;
	in->ahead_consumed = in->ahead.count;
	return stop(in, too_large ? error_new("the zstd window does not fit in memory; expand the "
					      "input with zstd -d --long=31")
				  : error_new("damaged zstd data: %s", ZSTD_getErrorName(code)));
}

/* Returns 0 at the end, after an error, and where plain bytes follow a zstd frame. */
static size_t read_compressed(struct input *in, void *to, size_t room)
{
	ZSTD_outBuffer expanded = { to, room, 0 };

	/* The library may hold output from earlier bytes, so it is asked before more are read. */
	for (size_t wanted = 0; !expanded.pos; wanted = 1) {
		struct bytes bytes = read_ahead(in, in->inside_zstd_frame ? wanted : MAGIC_SIZE);
		ZSTD_inBuffer from = { bytes.data, bytes.size, 0 };

		in->expanding = in->inside_zstd_frame ? bytes.size >= wanted : is_zstd(bytes);
		if (!in->expanding)
			return in->inside_zstd_frame
				       ? stop(in, error_new("the zstd data is cut short"))
				       : 0;

		size_t hint = ZSTD_decompressStream(in->zstd, &expanded, &from);

		if (ZSTD_isError(hint))
			return stop_expanding(in, hint);
		in->inside_zstd_frame = hint;
		in->ahead_consumed += from.pos;
	}
	return expanded.pos;
}

/* 0 at the end and after an error. */
static size_t read_more(struct input *in, uint8_t *to, size_t room)
{
	size_t size = in->expanding ? read_compressed(in, to, room) : 0;

	if (size)
		return size;
	size = MIN(room, in->ahead.count - in->ahead_consumed);
	if (!size)
		return read_raw(in, to, room);
	memcpy(to, in->ahead.items + in->ahead_consumed, size);
	in->ahead_consumed += size;
	return size;
}

/* Reads until the window holds `size` unread bytes. */
static void fill(struct input *in, size_t size)
{
	size_t stale = in->consumed & ~(size_t)7;
	size_t ahead = size < LARGE_PIECE ? READ_AHEAD : READ_AHEAD_OF_LARGE;

	if (stale >= in->window.count - stale) {
		vec_remove(&in->window, 0, stale);
		in->consumed -= stale;
	}
	for (size_t got = 1; got && in->window.count - in->consumed < size;) {
		size_t room = size - (in->window.count - in->consumed) + ahead;

		got = read_more(in, vec_reserve(&in->window, room + INPUT_SLACK), room);
		in->window.count += got;
	}
}

static struct bytes peek(struct input *in, size_t size)
{
	if (in->window.count - in->consumed < size)
		fill(in, size);
	return (struct bytes){ in->window.items + in->consumed,
			       MIN(size, in->window.count - in->consumed) };
}

void input_detect_compression(struct input *in)
{
	in->started = true;
	if (!is_zstd(peek(in, MAGIC_SIZE)) || in->expanding)
		return;

	/* What the window holds unread is compressed, and comes before what is ahead. */
	byte_vec ahead = { 0 };

	vec_append(&ahead, in->window.items + in->consumed, in->window.count - in->consumed);
	vec_append(&ahead, in->ahead.items + in->ahead_consumed,
		   in->ahead.count - in->ahead_consumed);
	vec_free(&in->ahead);
	in->ahead = ahead;
	in->ahead_consumed = 0;
	in->window.count = in->consumed;
	in->expanding = true;
	in->seekable = false;
	in->zstd = in->zstd ?: must_have(ZSTD_createDCtx());
	ZSTD_DCtx_setParameter(in->zstd, ZSTD_d_windowLogMax,
			       ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
}

struct bytes input_peek(struct input *in, size_t size)
{
	if (unlikely(!in->started))
		input_detect_compression(in);
	return peek(in, size);
}

struct bytes input_held(const struct input *in)
{
	return (struct bytes){ in->window.items + in->consumed, in->window.count - in->consumed };
}

void input_align(struct input *in)
{
	vec_remove(&in->window, 0, in->consumed);
	in->consumed = 0;
}

bool input_skip(struct input *in, uint64_t size)
{
	while (size) {
		if (in->consumed == in->window.count && !input_peek(in, 1).size)
			return false;

		size_t skipped = MIN(size, in->window.count - in->consumed);

		in->consumed += skipped;
		in->position += skipped;
		size -= skipped;
	}
	return true;
}

struct error *input_error(struct input *in)
{
	struct error *error = in->error;

	in->error = NULL;
	return error;
}
