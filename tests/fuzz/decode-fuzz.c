/* cs-decode on any stream: what it defines must be sound. */
#include "base/file.h"
#include "decode/decode.h"
#include "scratch.h"
#include "stream/catalog.h"

static struct error *begin(void *self, uint32_t stages)
{
	catalog_init(self, stages);
	return NULL;
}

static struct error *take(void *self, const struct frame *frame, const struct record *record)
{
	bool is_ours = frame->type >= FRAME_IMAGE && frame->type <= FRAME_RESET;
	struct error *error = catalog_add(self, frame, record);

	if (error && is_ours)
		abort();
	return error;
}

static struct error *end(void *self, UNUSED enum status status)
{
	catalog_free(self);
	return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct stream_handler checker = { .begin = begin, .frame = take, .end = end };
	autoclose int stream = scratch_stream(data, size);
	struct output out;
	struct decode_stage stage = {
		/* A folder with no binaries, so that only embedded ones are read. */
		.options = { .finding.symfs = "/proc/self/fdinfo", .threads = 1, .max_blocks = 20 },
		.out = &out,
	};
	struct catalog catalog;
	int decoded = scratch_open(&out);

	scratch_feed(stream, &decode_handler, &stage, &out);
	output_flush(&out);
	scratch_feed(decoded, &checker, &catalog, NULL);
	free(scratch_close(&out, decoded, &size));
	return 0;
}
