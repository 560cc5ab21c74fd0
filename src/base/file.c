#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define PIPE_SIZE MIB
#define PIPE_QUOTA_TO_SPARE (32 * MIB)

int file_open_regular(const char *path)
{
	struct stat status;

	if (stat(path, &status))
		return -1;
	if (!S_ISREG(status.st_mode)) {
		errno = EINVAL;
		return -1;
	}
	return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

const char *file_temporary_directory(const char *directory)
{
	directory = directory ?: getenv("TMPDIR");
	return directory && *directory ? directory : "/tmp";
}

struct error *file_open_temporary(const char *directory, int *fd)
{
	directory = file_temporary_directory(directory);

	autofree char *path = xasprintf("%s/cs-pipe.XXXXXX", directory);

	*fd = mkostemp(path, O_CLOEXEC);
	if (*fd < 0 || unlink(path))
		return error_system("cannot make a temporary file in %s", directory);
	return NULL;
}

/* Accounts for one system call of a longer transfer; false when the transfer has failed. */
static bool advance(ssize_t result, size_t *done)
{
	if (result == 0)
		errno = ENODATA;
	if (result <= 0)
		return errno == EINTR;
	*done += (size_t)result;
	return true;
}

bool file_read_at(int fd, void *data, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;)
		if (!advance(pread(fd, (char *)data + done, size - done, (off_t)(offset + done)),
			     &done))
			return false;
	return true;
}

bool file_write_at(int fd, const void *data, size_t size, uint64_t offset)
{
	const char *bytes = data;

	for (size_t done = 0; done < size;)
		if (!advance(pwrite(fd, bytes + done, size - done, (off_t)(offset + done)), &done))
			return false;
	return true;
}

bool file_write(int fd, const void *data, size_t size)
{
	for (size_t done = 0; done < size;)
		if (!advance(write(fd, (const char *)data + done, size - done), &done))
			return false;
	return true;
}

bool file_write_pair(int fd, struct bytes head, struct bytes body)
{
	size_t done = 0;

	while (done < head.size) {
		struct iovec parts[] = { { (void *)(head.data + done), head.size - done },
					 { (void *)body.data, body.size } };

		if (!advance(writev(fd, parts, ARRAY_SIZE(parts)), &done))
			return false;
	}
	done -= head.size;
	return file_write(fd, body.data + done, body.size - done);
}

void file_discard(int fd, uint64_t offset, uint64_t size)
{
	fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)size);
}

/*
 * A user's pipes share a quota, 64 MiB by default, and past it each new pipe of any program is
 * tiny. Linux does not say how much is left, so this reserves a part for a moment, which takes no
 * memory.
 */
static bool pipe_quota_is_ample(void)
{
	int pipes[PIPE_QUOTA_TO_SPARE / MIB][2];
	size_t count = 0;
	bool ample = true;

	while (ample && count < ARRAY_SIZE(pipes) && !pipe2(pipes[count], O_CLOEXEC)) {
		close(pipes[count][1]);
		ample = fcntl(pipes[count++][0], F_SETPIPE_SZ, (int)MIB) >= 0;
	}
	for (size_t i = 0; i < count; i++)
		close(pipes[i][0]);
	return ample && count == ARRAY_SIZE(pipes);
}

void file_enlarge_pipe(int fd)
{
	int size = fcntl(fd, F_GETPIPE_SZ);

	if (size >= 0 && size < (int)PIPE_SIZE && pipe_quota_is_ample())
		fcntl(fd, F_SETPIPE_SZ, (int)PIPE_SIZE);
}
