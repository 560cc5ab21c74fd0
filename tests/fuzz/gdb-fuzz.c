/*
 * cs-gdbserver's packets. An input is a stream, a line that says "requests", and then one request
 * on each line. Those are sent with right checksums, and then once more as they are.
 */
#include <sys/mman.h>

#include "base/file.h"
#include "gdbserver/session.h"
#include "scratch.h"

#define SEPARATOR "\nrequests\n"

static void write_packets(FILE *to, const uint8_t *text, size_t size)
{
	for (const uint8_t *line = text, *end; (end = memchr(line, '\n', text + size - line));
	     line = end + 1) {
		uint8_t sum = 0;

		putc('$', to);
		for (const uint8_t *at = line; at < end; at++)
			sum += putc(*at, to);
		fprintf(to, "#%02x", sum);
	}
	fwrite(text, 1, size, to);
	rewind(to);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const uint8_t *requests = memmem(data, size, SEPARATOR, strlen(SEPARATOR));

	if (!requests)
		return 0;

	autoclose int stream = scratch_stream(data, requests - data);
	FILE *packets = fdopen(memfd_create("packets", 0), "w+");
	struct gdb_session session = { 0 };
	struct output out;
	int replies = scratch_open(&out);

	requests += strlen(SEPARATOR);
	write_packets(packets, requests, data + size - requests);

	enum status status = scratch_feed(stream, &gdb_session_handler, &session, NULL);

	error_free(gdb_session_serve(&session, NONE, status, packets, &out));
	free(scratch_close(&out, replies, &size));
	fclose(packets);
	return 0;
}
