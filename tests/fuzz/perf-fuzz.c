/* perf.data, from a file and from a pipe. */
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "demuxed.h"

#define PIPE_CAPACITY (64 * KIB)

static void check_as_stdin(int fd)
{
	dup2(fd, STDIN_FILENO);
	close(fd);
	check_demuxed("-", NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int file = memfd_create("recording", 0), ends[2];

	if (!file_write_at(file, data, size, 0))
		abort();
	check_as_stdin(file);
	if (size > PIPE_CAPACITY)
		return 0;
	if (pipe(ends) || !file_write(ends[1], data, size))
		abort();
	close(ends[1]);
	check_as_stdin(ends[0]);
	return 0;
}
