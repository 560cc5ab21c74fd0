/* The run of records, with the payloads that follow some and the compression that hides others. */
#include <zstd.h>

#include "demux/container.h"
#include "demux/deframe.h"

#define HEADER_SIZE sizeof(struct perf_event_header)

/* Of one compressed record, which holds 64 KiB at most. */
#define MAX_EXPANDED (64 * MIB)
#define EXPANSION_STEP (128 * KIB)

/* `perf record -z` writes one zstd stream, cut into records with no regard for those inside. */
struct expander {
	ZSTD_DCtx *zstd;
	byte_vec expanded;
};

static void expander_free(struct expander *expander)
{
	ZSTD_freeDCtx(expander->zstd);
	vec_free(&expander->expanded);
}

static struct error *deliver(struct container *container, const struct perf_record *record)
{
	const struct container_handler *handler = container->handler;
	struct cursor cursor = cursor_in(record->body);

	if (record->type == PERF_RECORD_HEADER_ATTR) {
		uint32_t size =
			cursor.left < 8
				? 0
				: load32(cursor.at + offsetof(struct perf_event_attr, size));
		struct bytes attr = { .size = size ?: PERF_ATTR_SIZE_VER0 };

		attr.data = cursor_take(&cursor, attr.size);
		if (cursor.overrun)
			return error_new("damaged event attributes");
		return handler->event(container->self, attr, cursor_rest(&cursor));
	}
	if (record->type == PERF_RECORD_HEADER_FEATURE) {
		uint64_t feature = cursor_u64(&cursor);

		return handler->feature(container->self, feature, cursor_rest(&cursor));
	}
	return handler->record(container->self, record);
}

static struct error *deliver_expanded(struct container *container, byte_vec *expanded)
{
	struct cursor cursor = cursor_over(expanded->items, expanded->count);
	struct perf_record record;

	while (cursor_perf_record(&cursor, &record)) {
		if (record.type == PERF_RECORD_AUXTRACE)
			return error_new("an AUXTRACE record inside a compressed one");
		TRY(deliver(container, &record));
	}
	if (cursor.left > UINT16_MAX)
		return error_new("a damaged record inside a compressed one");
	vec_remove(expanded, 0, expanded->count - cursor.left);
	return NULL;
}

static struct error *expand(struct container *container, struct expander *expander,
			    const struct perf_record *record)
{
	struct cursor cursor = cursor_in(record->body);
	uint64_t size = record->type == PERF_RECORD_COMPRESSED2 ? cursor_u64(&cursor) : cursor.left;
	ZSTD_inBuffer from = { cursor_take(&cursor, size), size, 0 };

	if (cursor.overrun)
		return error_new("a damaged compressed record");
	if (!expander->zstd)
		expander->zstd = must_have(ZSTD_createDCtx());
	for (size_t total = 0; total <= MAX_EXPANDED;) {
		ZSTD_outBuffer to = { vec_reserve(&expander->expanded, EXPANSION_STEP),
				      EXPANSION_STEP, 0 };
		size_t result = ZSTD_decompressStream(expander->zstd, &to, &from);

		if (ZSTD_isError(result))
			return error_new("a damaged compressed record: %s",
					 ZSTD_getErrorName(result));
		expander->expanded.count += to.pos;
		total += to.pos;
		TRY(deliver_expanded(container, &expander->expanded));
		if (from.pos == from.size && to.pos < to.size)
			return NULL;
	}
	return error_new("a compressed record expands to more than %zu MiB", MAX_EXPANDED / MIB);
}

static struct error *read_trace(struct container *container, uint64_t size)
{
	while (size) {
		size_t wanted = MIN(size, DEFRAME_SLICE);
		struct bytes slice = input_peek(container->in, wanted);

		size -= slice.size;
		if (slice.size)
			TRY(container->handler->trace(container->self, slice, !size));
		input_skip(container->in, slice.size);
		if (slice.size < wanted)
			return container_cut_short(container, "its trace");
	}
	return NULL;
}

/* The bytes that follow a record, and that its size leaves out. */
static uint64_t payload_size(const struct perf_record *record)
{
	struct cursor cursor = cursor_in(record->body);

	if (record->type == PERF_RECORD_HEADER_TRACING_DATA)
		return cursor_u32(&cursor);
	return record->type == PERF_RECORD_AUXTRACE ? cursor_u64(&cursor) : 0;
}

static struct error *skip(struct container *container, uint64_t size)
{
	return input_skip(container->in, size) ? NULL : container_cut_short(container, "a record");
}

static struct error *read_record(struct container *container, struct expander *expander,
				 uint64_t end)
{
	struct input *in = container->in;
	struct bytes bytes = input_peek(in, HEADER_SIZE);
	struct perf_event_header header;

	if (bytes.size < HEADER_SIZE)
		return container_cut_short(container, "its records");
	memcpy(&header, bytes.data, HEADER_SIZE);

	bool foreign =
		header.type >= PERF_RECORD_FIRST_SIMPLEPERF &&
		(container->simpleperf || header.type >> 8 == PERF_RECORD_FIRST_SIMPLEPERF >> 8);
	size_t size = foreign ? (size_t)header.misc << 16 | header.size : header.size;

	if (size < HEADER_SIZE || size > end - in->position)
		return error_new("at byte %" PRIu64 ": a damaged record, of size %zu", in->position,
				 size);
	if (foreign)
		return skip(container, size);
	bytes = input_peek(in, size);
	if (bytes.size < size)
		return container_cut_short(container, "a record");

	struct perf_record record = { header.type,
				      header.misc,
				      { bytes.data + HEADER_SIZE, size - HEADER_SIZE } };
	bool compressed =
		record.type == PERF_RECORD_COMPRESSED || record.type == PERF_RECORD_COMPRESSED2;
	uint64_t payload = payload_size(&record);

	if (payload > end - in->position - size)
		return error_new("at byte %" PRIu64 ": a damaged record, followed by %" PRIu64
				 " bytes",
				 in->position, payload);
	TRY(error_within(compressed ? expand(container, expander, &record)
				    : deliver(container, &record),
			 "at byte %" PRIu64, in->position));
	input_skip(in, size);
	return record.type == PERF_RECORD_AUXTRACE ? read_trace(container, payload)
						   : skip(container, payload);
}

struct error *container_read_records(struct container *container, uint64_t end)
{
	CLEANUP(expander_free) struct expander expander = { 0 };
	struct input *in = container->in;

	while (end == UINT64_MAX ? input_peek(in, 1).size : in->position < end)
		TRY(read_record(container, &expander, end));
	if (expander.expanded.count)
		return container_cut_short(container, "a compressed record");
	return end == UINT64_MAX ? input_error(in) : NULL;
}
