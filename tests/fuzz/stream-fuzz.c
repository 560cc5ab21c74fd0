/* The stream reader, with a consumer that follows every reference that the reader vouches for. */
#include <sys/mman.h>

#include "base/file.h"
#include "base/table.h"
#include "image/embedded_files.h"
#include "scratch.h"
#include "stream/counts.h"
#include "stream/flow_reader.h"
#include "stream/reader.h"

#define MAX_WALKED 64 /* bytes of a block: it may claim gigabytes */

struct consumer {
	struct flow_reader flow;
	struct embedded_files *embedded;
};

static volatile uint64_t sink;

static void use_names(const struct catalog *catalog, struct block_names names)
{
	const struct symbol_record *symbol = &catalog->symbols.items[names.symbol];

	sink += strlen(symbol->name) + strlen(catalog->images.items[symbol->image].path);
	for (uint32_t id = names.line; id; id = catalog->lines.items[id].caller)
		sink += strlen(catalog->lines.items[id].file);
}

static void use_block(const struct catalog *catalog, const struct block *block)
{
	const uint8_t *code = block_code(catalog, block);

	sink += strlen(catalog->images.items[block->image].path);
	sink += catalog->regions.items[block->region].start + (code ? code[block->size - 1] : 0);
	use_names(catalog, block->last);
	for (uint32_t at = 0; at < MIN(block->size, MAX_WALKED);
	     at += block_instruction_size(catalog, block, at))
		use_names(catalog, block_names_at(catalog, block, at));
}

static void use_track(const struct catalog *catalog, const struct track *track)
{
	sink += strlen(catalog->tasks.items[track->task].comm);
	sink += catalog->sources.items[track->source].trace_id;
}

static void visit_steps(void *self, const struct track *track, const uint32_t *steps, size_t count)
{
	const struct catalog *catalog = self;

	use_track(catalog, track);
	for (size_t i = 0; i < count; i++)
		use_block(catalog, &catalog->blocks.items[step_block(steps[i])]);
}

static void visit_mark(void *self, const struct track *track, const struct mark *mark)
{
	const struct catalog *catalog = self;

	use_track(catalog, track);
	sink += strlen(mark_names[mark->kind]);
	if (mark->kind == MARK_GAP)
		sink += strlen(gap_names[mark->detail]);
	if (mark->kind == MARK_GAP || mark->kind == MARK_EXCEPTION)
		use_block(catalog, &catalog->blocks.items[mark->value]);
}

static struct error *use_trace(const struct frame *frame, bool ordered)
{
	CLEANUP(trace_free) struct trace trace = { 0 };

	TRY(trace_parse(frame, ordered, &trace));
	for (size_t i = 0; ordered && i < trace.header.piece_count; i++)
		sink += trace.runs[trace.pieces[i].run].size;
	for (const struct run *run = trace.runs; run < trace.runs + trace.header.run_count; run++) {
		sink += strlen(gap_names[run->gap]) + hash_bytes(trace.bytes, run->size);
		trace.bytes += run->size;
	}
	return NULL;
}

static struct error *use_counts(const struct frame *frame)
{
	struct counts counts;

	TRY(counts_parse(frame, &counts));
	for (size_t i = 0; i < counts.count; i++)
		sink += hash_bytes(counts_entry(&counts, i), counts.header.entry_size);
	return NULL;
}

/* A record is written as it was read, as far as both versions have the same fields. */
static void check_round_trip(const struct frame *frame, struct record record)
{
	UNUSED autofree void *storage = record_keep(&record);
	autofree uint8_t *written = NULL;
	struct frame_header header;
	struct output out;
	int fd = memfd_create("record", 0);

	output_adopt(&out, fd, "record");
	record_write(&out, &record);
	output_flush(&out);
	if (!file_read_at(fd, &header, sizeof(header), 0))
		abort();
	written = xcalloc(header.size, 1);
	if (!file_read_at(fd, written, header.size, FRAME_OVERHEAD) ||
	    memcmp(written, frame->payload.data, MIN(header.size, frame->payload.size)) != 0)
		abort();
	error_free(output_close(&out, true));
}

static struct error *begin(void *self, uint32_t stages)
{
	static const struct flow_visitor visitor = { .steps = visit_steps, .mark = visit_mark };
	struct consumer *consumer = self;

	flow_reader_init(&consumer->flow, stages, &visitor, &consumer->flow.catalog);
	consumer->embedded = embedded_files_new();
	return NULL;
}

static struct error *take(void *self, const struct frame *borrowed, const struct record *record)
{
	struct consumer *consumer = self;

	/* The input's window is larger than a frame, and would hide an overrun from ASan. */
	autofree uint8_t *payload = xmemdup(borrowed->payload.data, borrowed->payload.size);
	struct frame frame = { borrowed->type, 0, { payload, borrowed->payload.size } };

	if (frame.type < FRAME_TYPE_END && record_layouts[frame.type].fields)
		check_round_trip(&frame, *record);
	if (frame.type == FRAME_TRACE)
		return use_trace(&frame, consumer->flow.catalog.stages & STAGE_ORDER);
	if (frame.type == FRAME_COUNTS)
		return use_counts(&frame);
	return embedded_files_add(consumer->embedded, record)
		       ?: flow_read(&consumer->flow, &frame, record);
}

static struct error *end(void *self, UNUSED enum status status)
{
	struct consumer *consumer = self;

	flow_reader_free(&consumer->flow);
	embedded_files_free(consumer->embedded);
	return NULL;
}

static enum status read_all(const uint8_t *data, size_t size)
{
	static const struct stream_handler handler = {
		.takes_counts = true, .begin = begin, .frame = take, .end = end
	};
	struct consumer consumer;
	autoclose int fd = scratch_file(data, size);

	return scratch_feed(fd, &handler, &consumer, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	autofree uint8_t *mended = xmemdup(data, size);
	size_t length = scratch_mend_checksums(mended, size);

	read_all(data, size);
	if (!length || read_all(mended, length) != STATUS_DONE)
		return 0;

	/* No bit of a sound stream can change unnoticed. */
	size_t bit = hash_bytes(data, size) % (length * 8);

	mended[bit / 8] ^= 1 << bit % 8;
	if (read_all(mended, length) != STATUS_FAILED)
		abort();
	return 0;
}
