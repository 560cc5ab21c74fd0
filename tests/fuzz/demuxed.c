#include "demuxed.h"

#include <sys/mman.h>
#include <unistd.h>

#include "cmd/stage.h"
#include "stream/reader.h"

struct progress {
	struct chunk_key {
		uint64_t chunk, source;
	} key;
	uint64_t size;
};

struct audit {
	struct table chunks;
	size_t source_count;
	uint64_t settled;
};

static void require(bool condition)
{
	if (!condition)
		abort();
}

static void check_run(struct audit *audit, const struct run *run)
{
	size_t known = audit->chunks.count;
	struct progress *progress =
		table_get(&audit->chunks, &(struct chunk_key){ run->chunk, run->source });
	bool first = run->flags & RUN_FIRST;

	require(run->source < audit->source_count);
	require(first == (audit->chunks.count > known));
	require(run->offset == progress->size);
	require(run->before > audit->settled);
	progress->size += run->size;
}

static struct error *begin(void *self, UNUSED uint32_t stages)
{
	struct audit *audit = self;

	table_free(&audit->chunks);
	audit->source_count = audit->settled = 0;
	return NULL;
}

static struct error *take(void *self, const struct frame *frame, const struct record *record)
{
	struct audit *audit = self;
	CLEANUP(trace_free) struct trace trace = { 0 };

	if (frame->type == FRAME_SOURCE) {
		require(record->source.id <= audit->source_count);
		audit->source_count += record->source.id == audit->source_count;
	} else if (frame->type == FRAME_ROUND) {
		require(record->round.time > audit->settled);
		audit->settled = record->round.time;
	} else if (frame_is_sideband(frame->type)) {
		require(!record->time || record->time > audit->settled);
	} else if (frame->type == FRAME_TRACE) {
		require(!trace_parse(frame, false, &trace));
		for (size_t i = 0; i < trace.header.run_count; i++)
			check_run(audit, &trace.runs[i]);
	}
	return NULL;
}

static struct error *end(UNUSED void *self, UNUSED enum status status)
{
	return NULL;
}

void check_demuxed(const char *path, const struct bare_options *raw)
{
	static const struct stream_handler handler = { .begin = begin, .frame = take, .end = end };
	struct audit audit = { .chunks = TABLE(struct progress, key) };
	int fd = memfd_create("stream", 0);
	struct output out;
	struct input in;

	output_adopt(&out, dup(fd), "stream");

	enum status status = demux_path(path, &(struct demux_options){ .raw = raw }, &out);

	require(!output_close(&out, true) && lseek(fd, 0, SEEK_SET) == 0);
	input_adopt(&in, fd, "stream");
	require(stream_read(&in, &handler, &audit, NULL) == status);
	input_close(&in);
	table_free(&audit.chunks);
}
