#include "base/input.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "base/file.h"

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
	file_enlarge_pipe(fd);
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
	vec_free(&in->compressed);
	ZSTD_freeDCtx(in->zstd);
	error_free(in->error);
}

static size_t stop(struct input *in, struct error *error)
{
	in->ended = true;
	in->error = error;
	return 0;
}

static size_t read_raw(struct input *in, uint8_t *to, size_t room)
{
	struct error *error = in->hook.before_read ? in->hook.before_read(in->hook.self, in) : NULL;
	ssize_t got;

	if (error)
		return stop(in, error);
	do
		got = read(in->fd, to, room);
	while (got < 0 && errno == EINTR);
	if (got < 0)
		return stop(in, error_system("cannot read"));
	if (got == 0)
		return stop(in,
			    in->inside_zstd_frame ? error_new("the zstd data is cut short") : NULL);
	in->bytes_read += (size_t)got;
	return (size_t)got;
}

static size_t read_compressed(struct input *in, void *to, size_t room)
{
	ZSTD_outBuffer expanded = { to, room, 0 };

	while (!in->ended) {
		ZSTD_inBuffer from = { in->compressed.items, in->compressed.count,
				       in->compressed_consumed };
		size_t hint = ZSTD_decompressStream(in->zstd, &expanded, &from);

		if (ZSTD_isError(hint))
			return stop(in,
				    error_new("damaged zstd data: %s", ZSTD_getErrorName(hint)));
		if (expanded.pos || from.pos > in->compressed_consumed)
			in->inside_zstd_frame = hint;
		in->compressed_consumed = from.pos;
		if (expanded.pos)
			break;
		if (from.pos == from.size) {
			in->compressed_consumed = 0;
			in->compressed.count =
				read_raw(in, in->compressed.items, in->compressed.capacity);
		}
	}
	return expanded.pos;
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
	while (in->window.count - in->consumed < size && !in->ended) {
		size_t room = size - (in->window.count - in->consumed) + ahead;
		uint8_t *to = vec_reserve(&in->window, room + INPUT_SLACK);

		in->window.count +=
			in->zstd ? read_compressed(in, to, room) : read_raw(in, to, room);
	}
}

/* pzstd begins with a frame that holds no data. */
static bool is_zstd(uint32_t magic)
{
	return magic == ZSTD_MAGICNUMBER ||
	       (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
}

static void start(struct input *in)
{
	in->started = true;
	fill(in, 4);
	if (in->window.count < 4 || !is_zstd(load32(in->window.items)))
		return;
	in->zstd = must_have(ZSTD_createDCtx());
	in->compressed = in->window;
	in->window = (byte_vec){ 0 };
	vec_reserve(&in->window, INPUT_SLACK);
	in->seekable = false;
}

struct bytes input_peek(struct input *in, size_t size)
{
	if (unlikely(!in->started))
		start(in);
	if (in->window.count - in->consumed < size)
		fill(in, size);
	return (struct bytes){ in->window.items + in->consumed,
			       MIN(size, in->window.count - in->consumed) };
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
