/*
 * cs-order and cs-split on any stream: spilling changes nothing, and no trace is lost or doubled.
 */
#include <unistd.h>

#include "base/file.h"
#include "order/order.h"
#include "scratch.h"
#include "split/split.h"
#include "stream/trace.h"

#define SHARD_SIZE 100

struct audit {
	bool ordered, is_shard;
	uint64_t bytes;
};

static void require(bool condition)
{
	if (!condition)
		abort();
}

static struct error *begin(void *self, uint32_t stages)
{
	struct audit *audit = self;

	audit->ordered = stages & STAGE_ORDER;
	audit->is_shard = audit->ordered && stages & STAGE_SPLIT;
	return NULL;
}

static struct error *take(void *self, const struct frame *frame, UNUSED const struct record *record)
{
	struct audit *audit = self;
	CLEANUP(trace_free) struct trace trace = { 0 };

	if (frame->type != FRAME_TRACE)
		return NULL;
	TRY(trace_parse(frame, audit->ordered, &trace));

	/* Only a shard has another before it that counts its lead-in. */
	for (size_t i = 0; i < trace.header.run_count; i++)
		if (!audit->is_shard || !(trace.runs[i].flags & RUN_LEAD_IN))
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

	scratch_feed(fd, &handler, &audit, NULL);
	return audit.bytes;
}

/* Returns the output. */
static char *order(int input, uint64_t memory, uint64_t window, unsigned threads, size_t *size)
{
	struct output out;
	struct order_stage stage = {
		.options = { .memory = memory, .window = window, .threads = threads }, .out = &out
	};
	int fd = scratch_open(&out);
	enum status status = scratch_feed(input, &order_handler, &stage, &out);

	output_flush(&out);
	require(status != STATUS_DONE || count_trace(fd) == count_trace(input));
	return scratch_close(&out, fd, size);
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
	struct output out;
	struct split_stage stage = { .options = { .directory = must_have(mkdtemp(directory)),
						  .size = SHARD_SIZE,
						  .by_cpu = by_cpu },
				     .out = &out };

	int list = scratch_open(&out);
	enum status status = scratch_feed(ordered, &split_handler, &stage, NULL);
	autofree char *names = scratch_close(&out, list, &(size_t){ 0 });

	require(count_and_remove(names) == count_trace(ordered) || status != STATUS_DONE);
	require(rmdir(directory) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	autoclose int input = scratch_stream(data, size);
	uint64_t window = size & 8 ? 0 : ORDER_NO_WINDOW;
	size_t held_size, spilled_size;
	autofree char *held = order(input, UINT64_MAX, window, 1, &held_size);
	autofree char *spilled = order(input, 0, window, 2, &spilled_size);
	autoclose int ordered = scratch_file(held, held_size);

	require(held_size == spilled_size && memcmp(held, spilled, held_size) == 0);
	check_split(ordered, size & 16);
	return 0;
}
