#include "scratch.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "cmd/stage.h"

int scratch_file(const void *data, size_t size)
{
	int fd = memfd_create("input", 0);

	if (!file_write_at(fd, data, size, 0))
		abort();
	return fd;
}

size_t scratch_mend_checksums(uint8_t *data, size_t size)
{
	struct stream_header header;
	size_t at = sizeof(header);

	if (size < at)
		return 0;
	memcpy(&header, data, at);
	if (!header.minor || memcmp(header.magic, STREAM_MAGIC, sizeof(header.magic)) != 0)
		return 0;
	header.checksum = stream_header_checksum(&header);
	memcpy(data, &header, at);
	for (struct frame_header frame = { 0 }; frame.type != FRAME_END;) {
		if (size - at < FRAME_OVERHEAD)
			return 0;
		memcpy(&frame, data + at, sizeof(frame));

		size_t length = FRAME_OVERHEAD + frame.size + frame_padding(frame.size);

		if (size - at < length)
			return 0;

		uint64_t checksum = frame_checksum(&frame, data + at + FRAME_OVERHEAD);

		memcpy(data + at + sizeof(frame), &checksum, sizeof(checksum));
		at += length;
	}
	return at;
}

int scratch_stream(const uint8_t *data, size_t size)
{
	autofree uint8_t *mended = xmemdup(data, size);

	for (size_t at = 0, length; (length = scratch_mend_checksums(mended + at, size - at));)
		at += length;
	return scratch_file(mended, size);
}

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
