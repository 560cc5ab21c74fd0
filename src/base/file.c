#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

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

void file_discard(int fd, uint64_t offset, uint64_t size)
{
	fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)size);
}

void file_enlarge_pipe(int fd)
{
	fcntl(fd, F_SETPIPE_SZ, (int)MIB);
}
