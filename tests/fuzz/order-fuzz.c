/* cs-order and cs-split on any stream: spilling changes nothing, and no trace is lost or doubled.
 */
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/table.h"
#include "order/order.h"
#include "split/split.h"
#include "stream/trace.h"

#define SHARD_SIZE 100

struct audit {
	bool ordered;
	uint64_t bytes;
};

static void require(bool condition)
{
	if (!condition)
		abort();
}

static enum status read_from(int fd, const struct stream_handler *handler, void *self,
			     struct output *relay)
{
	struct input in;

	require(lseek(fd, 0, SEEK_SET) == 0);
	input_adopt(&in, dup(fd), "stream");

	enum status status = stream_read(&in, handler, self, relay);

	input_close(&in);
	return status;
}

static struct error *begin(void *self, uint32_t stages)
{
	((struct audit *)self)->ordered = stages & STAGE_ORDER;
	return NULL;
}

static struct error *take(void *self, const struct frame *frame, UNUSED const struct record *record)
{
	struct audit *audit = self;
	struct trace trace;

	if (frame->type != FRAME_TRACE)
		return NULL;
	TRY(trace_parse(frame, audit->ordered, &trace));
	for (size_t i = 0; i < trace.header.run_count; i++)
		if (!audit->ordered || !(trace.runs[i].flags & RUN_LEAD_IN))
			audit->bytes += trace.runs[i].size;
	return NULL;
}

static struct error *end(UNUSED void *self, UNUSED enum status status)
{
	return NULL;
}

static uint64_t count_trace(int fd)
{
	static const struct stream_handler handler = { .begin = begin, .frame = take, .end = end };
	struct audit audit = { 0 };

	read_from(fd, &handler, &audit, NULL);
	return audit.bytes;
}

static enum status order(int from, int to, uint64_t memory, uint64_t window)
{
	struct output out;
	struct order_stage stage = { .options = { .memory = memory, .window = window },
				     .out = &out };

	output_adopt(&out, dup(to), "ordered");

	enum status status = read_from(from, &order_handler, &stage, &out);

	require(!output_close(&out, true));
	return status;
}

static uint64_t digest(int fd)
{
	size_t size = (size_t)lseek(fd, 0, SEEK_END);
	autofree void *bytes = xcalloc(size + 1, 1);

	require(file_read_at(fd, bytes, size, 0));
	return hash_bytes(bytes, size);
}

static uint64_t count_and_remove(char *names)
{
	uint64_t bytes = 0;

	for (char *name; (name = strsep(&names, "\n")) && *name;) {
		autoclose int shard = file_open_regular(name);

		bytes += count_trace(shard);
		unlink(name);
	}
	return bytes;
}

static void check_split(int ordered, bool by_cpu)
{
	autofree char *directory = xasprintf("%s/shards-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	autoclose int list = memfd_create("list", 0);
	struct output out;
	struct split_stage stage = { .options = { .directory = must_have(mkdtemp(directory)),
						  .size = SHARD_SIZE,
						  .by_cpu = by_cpu },
				     .out = &out };

	output_adopt(&out, dup(list), "list");

	enum status status = read_from(ordered, &split_handler, &stage, NULL);

	require(!output_close(&out, true));

	size_t size = (size_t)lseek(list, 0, SEEK_END);
	autofree char *names = xcalloc(size + 1, 1);

	require(file_read_at(list, names, size, 0));
	require(count_and_remove(names) == count_trace(ordered) || status != STATUS_DONE);
	require(rmdir(directory) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	autoclose int input = memfd_create("input", 0);
	autoclose int held = memfd_create("held", 0);
	autoclose int spilled = memfd_create("spilled", 0);
	uint64_t window = size & 8 ? 0 : ORDER_NO_WINDOW;

	require(file_write(input, data, size));

	enum status status = order(input, held, UINT64_MAX, window);

	require(order(input, spilled, 0, window) == status && digest(held) == digest(spilled));
	require(status != STATUS_DONE || count_trace(held) == count_trace(input));
	check_split(held, size & 16);
	return 0;
}
