#include "scratch.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "cmd/stage.h"

int scratch_open(struct output *out)
{
	int fd = memfd_create("output", 0);

	output_adopt(out, dup(fd), "output");
	return fd;
}

char *scratch_close(struct output *out, int fd, size_t *size)
{
	error_free(output_close(out, true));
	*size = (size_t)lseek(fd, 0, SEEK_END);

	char *text = xcalloc(*size + 1, 1);

	if (!file_read_at(fd, text, *size, 0))
		abort();
	close(fd);
	return text;
}

enum status scratch_feed(int fd, const struct stream_handler *handler, void *self,
			 struct output *relay)
{
	struct input in;

	lseek(fd, 0, SEEK_SET);
	input_adopt(&in, dup(fd), "stream");

	enum status status = stream_read(&in, handler, self, relay);

	input_close(&in);
	return status;
}
