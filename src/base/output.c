#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "base/file.h"
#include "base/pool.h"
#include "base/spool.h"

struct deferred_write {
	struct pool pool;
	struct pool_jobs job;
	output_work *work;
	void *self;
	struct output out; /* a copy that has its own buffer, and the use of the compressor */
};

void output_adopt(struct output *out, int fd, const char *name)
{
	*out = (struct output){ .name = name, .fd = fd };
	vec_reserve(&out->buffer, OUTPUT_BUFFER);
}

static char *temporary_name(const char *path)
{
	return xasprintf("%s.%d.partial", path, getpid());
}

static struct error *open_unnamed(struct output *out, const char *path, mode_t mode)
{
	/* Replace what a symbolic link points at, as a shell's redirection would. */
	char *target = realpath(path, NULL) ?: xstrdup(path), *temporary = NULL;
	autofree char *copy = xstrdup(target);
	int fd = -1;

	/* Naming the file later needs /proc. NFS has no nameless files. */
	if (!access("/proc/self/fd", X_OK))
		fd = open(dirname(copy), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
	if (fd < 0) {
		temporary = temporary_name(target);
		fd = open(temporary, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
	}
	if (fd < 0) {
		struct error *error = error_system("cannot create %s", path);

		free(target);
		free(temporary);
		return error;
	}
	output_adopt(out, fd, path);
	out->path = target;
	out->temporary = temporary;
	return NULL;
}

struct error *output_open(struct output *out, const char *path)
{
	bool is_stdout = !path || strcmp(path, "-") == 0;
	struct stat status;

	if (!is_stdout && stat(path, &status))
		return open_unnamed(out, path, DEFFILEMODE);
	/* A private file stays private when it is replaced. */
	if (!is_stdout && S_ISREG(status.st_mode))
		return open_unnamed(out, path, status.st_mode & DEFFILEMODE);

	int fd = is_stdout ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
			   : open(path, O_WRONLY | O_CLOEXEC);
	const char *name = is_stdout ? "stdout" : path;

	if (fd < 0)
		return error_system("cannot write %s", name);
	output_adopt(out, fd, name);
	return NULL;
}

void output_compress(struct output *out)
{
	out->zstd = must_have(ZSTD_createCCtx());
	ZSTD_CCtx_setParameter(out->zstd, ZSTD_c_checksumFlag, 1);
	vec_reserve(&out->compressed, ZSTD_CStreamOutSize());
}

struct error *output_spool(struct output *out, const char *directory)
{
	return out->spool ? NULL : spool_start(&out->spool, directory, out->fd, out->name);
}

void output_start_thread(struct output *out)
{
	out->deferred = xcalloc(1, sizeof(*out->deferred));
	pool_init(&out->deferred->pool, 2);
	vec_reserve(&out->deferred->out.buffer, OUTPUT_BUFFER);
}

static void write_deferred(void *self, UNUSED size_t job, UNUSED unsigned worker)
{
	struct deferred_write *deferred = self;

	deferred->work(deferred->self, &deferred->out);
	output_drain(&deferred->out);
}

void output_defer(struct output *out, output_work *work, void *self)
{
	struct deferred_write *deferred = out->deferred;

	output_wait(out);
	if (!deferred || out->error) {
		work(self, out);
		return;
	}

	byte_vec empty = deferred->out.buffer;

	deferred->out = *out;
	deferred->out.deferred = NULL;
	out->buffer = empty;
	deferred->work = work;
	deferred->self = self;
	deferred->job = (struct pool_jobs){ write_deferred, deferred, .count = 1 };
	pool_start(&deferred->pool, &deferred->job, 1);
}

void output_wait(struct output *out)
{
	struct deferred_write *deferred = out->deferred;

	if (!deferred)
		return;
	pool_wait(&deferred->pool, &deferred->job);
	out->error = error_first(out->error, deferred->out.error);
	deferred->out.error = NULL;
}

static void send_pair(struct output *out, struct bytes head, struct bytes body)
{
	output_wait(out);
	if (out->error || !body.size)
		return;
	if (out->before_write)
		out->before_write();
	if (out->spool)
		out->error = spool_write(out->spool, head.data, head.size)
				     ?: spool_write(out->spool, body.data, body.size);
	else if (!file_write_pair(out->fd, head, body))
		out->error = error_system("cannot write %s", out->name);
}

static void send_raw(struct output *out, const void *data, size_t size)
{
	send_pair(out, (struct bytes){ 0 }, (struct bytes){ data, size });
}

static void send(struct output *out, const void *data, size_t size, ZSTD_EndDirective directive)
{
	ZSTD_inBuffer from = { data, size, 0 };

	output_wait(out);
	if (!out->zstd)
		send_raw(out, data, size);
	while (out->zstd && !out->error) {
		ZSTD_outBuffer to = { out->compressed.items, out->compressed.capacity, 0 };
		size_t held = ZSTD_compressStream2(out->zstd, &to, &from, directive);

		if (ZSTD_isError(held))
			out->error = error_new("cannot compress: %s", ZSTD_getErrorName(held));
		send_raw(out, to.dst, to.pos);
		if (directive == ZSTD_e_continue ? from.pos == size : !held)
			break;
	}
}

static void send_buffer(struct output *out, ZSTD_EndDirective directive)
{
	send(out, out->buffer.items, out->buffer.count, directive);
	out->buffer.count = 0;
}

void output_drain(struct output *out)
{
	send_buffer(out, ZSTD_e_continue);
}

void output_flush(struct output *out)
{
	/* Nobody can be reading a file that has no name yet. */
	if (!out->path || out->keeps_partial)
		send_buffer(out, ZSTD_e_flush);
}

void output_write(struct output *out, const void *data, size_t size)
{
	if (size >= OUTPUT_DIRECT && !out->zstd) {
		/* One system call wakes the reader once. */
		send_pair(out, (struct bytes){ out->buffer.items, out->buffer.count },
			  (struct bytes){ data, size });
		out->buffer.count = 0;
	} else if (size >= OUTPUT_DIRECT) {
		output_drain(out);
		send(out, data, size, ZSTD_e_continue);
	} else if (size) {
		output_commit(out, mempcpy(output_reserve(out, size), data, size));
	}
}

void output_printf(struct output *out, const char *format, ...)
{
	for (size_t room = 256;;) {
		char *to = output_reserve(out, room);
		va_list arguments;

		va_start(arguments, format);
		int length = vsnprintf(to, room, format, arguments);
		va_end(arguments);
		if (length < 0 || (size_t)length < room) {
			output_commit(out, to + MAX(length, 0));
			return;
		}
		room = (size_t)length + 1;
	}
}

static bool link_unnamed(const struct output *out, const char *name)
{
	autofree char *self = xasprintf("/proc/self/fd/%d", out->fd);

	return !linkat(AT_FDCWD, self, AT_FDCWD, name, AT_SYMLINK_FOLLOW);
}

static bool give_temporary_name(struct output *out)
{
	autofree char *name = temporary_name(out->path);

	if (!out->temporary && link_unnamed(out, name))
		out->temporary = xstrdup(name);
	return out->temporary;
}

/* link() cannot replace a file, so an existing one is replaced through a second name. */
static bool publish(struct output *out)
{
	return (!out->temporary && link_unnamed(out, out->path)) ||
	       (give_temporary_name(out) && !rename(out->temporary, out->path));
}

const char *output_keep_partial(struct output *out)
{
	out->keeps_partial = out->path && give_temporary_name(out);
	return out->temporary;
}

void output_make_private(struct output *out)
{
	struct stat status;

	out->is_private = true;
	if (!fstat(out->fd, &status) && S_ISREG(status.st_mode) &&
	    status.st_mode & ~(mode_t)(S_IFMT | S_IRWXU) &&
	    fchmod(out->fd, status.st_mode & S_IRWXU) && !out->error)
		out->error = error_system("cannot close %s to other users", out->name);
}

struct error *output_close(struct output *out, bool complete)
{
	send_buffer(out, ZSTD_e_end);
	if (out->deferred) {
		pool_free(&out->deferred->pool);
		vec_free(&out->deferred->out.buffer);
		free(out->deferred);
	}
	if (out->spool)
		out->error = error_first(out->error, spool_finish(out->spool));
	/* Closing a copy reports NFS's late errors while the file can still be withheld. */
	if (!out->error && (close(dup(out->fd)) || (complete && out->path && !publish(out))))
		out->error = error_system("cannot write %s", out->name);
	close(out->fd);
	if (out->temporary && !out->keeps_partial)
		unlink(out->temporary);
	free(out->temporary);
	free(out->path);
	vec_free(&out->buffer);
	vec_free(&out->compressed);
	ZSTD_freeCCtx(out->zstd);
	return out->error;
}
