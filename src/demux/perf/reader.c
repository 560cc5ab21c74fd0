#include "demux/perf/reader.h"

#include <ctype.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "base/file.h"
#include "etm/formatter.h"
#include "stream/frame.h"

#define HEADER_SIZE sizeof(struct perf_event_header)
#define MAX_SECTION (32 * MIB)

/* Of one compressed record, which holds 64 KiB at most. */
#define MAX_EXPANDED (64 * MIB)
#define EXPANSION_STEP (128 * KIB)

static struct error *cut_short(struct perf_reader *reader, const char *where)
{
	return input_error(reader->in)
		       ?: error_new("the recording is cut short in %s, at byte %" PRIu64, where,
				    reader->in->position);
}

static struct error *deliver(struct perf_reader *reader, const struct perf_record *record)
{
	const struct perf_handler *handler = reader->handler;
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
		return handler->event(reader->self, attr, cursor_rest(&cursor));
	}
	if (record->type == PERF_RECORD_HEADER_FEATURE) {
		uint64_t feature = cursor_u64(&cursor);

		return handler->feature(reader->self, feature, cursor_rest(&cursor));
	}
	return handler->record(reader->self, record);
}

static struct error *deliver_expanded(struct perf_reader *reader)
{
	byte_vec *expanded = &reader->expanded;
	struct cursor cursor = cursor_over(expanded->items, expanded->count);
	struct perf_record record;

	while (cursor_perf_record(&cursor, &record)) {
		if (record.type == PERF_RECORD_AUXTRACE)
			return error_new("an AUXTRACE record inside a compressed one");
		TRY(deliver(reader, &record));
	}
	if (cursor.left > UINT16_MAX)
		return error_new("a damaged record inside a compressed one");
	vec_remove(expanded, 0, expanded->count - cursor.left);
	return NULL;
}

static struct error *expand(struct perf_reader *reader, const struct perf_record *record)
{
	struct cursor cursor = cursor_in(record->body);
	uint64_t size = record->type == PERF_RECORD_COMPRESSED2 ? cursor_u64(&cursor) : cursor.left;
	ZSTD_inBuffer from = { cursor_take(&cursor, size), size, 0 };

	if (cursor.overrun)
		return error_new("a damaged compressed record");
	if (!reader->zstd)
		reader->zstd = must_have(ZSTD_createDCtx());
	for (size_t total = 0; total <= MAX_EXPANDED;) {
		ZSTD_outBuffer to = { vec_reserve(&reader->expanded, EXPANSION_STEP),
				      EXPANSION_STEP, 0 };
		size_t result = ZSTD_decompressStream(reader->zstd, &to, &from);

		if (ZSTD_isError(result))
			return error_new("a damaged compressed record: %s",
					 ZSTD_getErrorName(result));
		reader->expanded.count += to.pos;
		total += to.pos;
		TRY(deliver_expanded(reader));
		if (from.pos == from.size && to.pos < to.size)
			return NULL;
	}
	return error_new("a compressed record expands to more than %zu MiB", MAX_EXPANDED / MIB);
}

static struct error *read_trace(struct perf_reader *reader, uint64_t size)
{
	while (size) {
		size_t wanted = MIN(size, DEFRAME_SLICE);
		struct bytes slice = input_peek(reader->in, wanted);

		size -= slice.size;
		if (slice.size)
			TRY(reader->handler->trace(reader->self, slice, !size));
		input_skip(reader->in, slice.size);
		if (slice.size < wanted)
			return cut_short(reader, "its trace");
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

static struct error *skip(struct perf_reader *reader, uint64_t size)
{
	return input_skip(reader->in, size) ? NULL : cut_short(reader, "a record");
}

static struct error *read_record(struct perf_reader *reader, uint64_t end)
{
	struct input *in = reader->in;
	struct bytes bytes = input_peek(in, HEADER_SIZE);
	struct perf_event_header header;

	if (bytes.size < HEADER_SIZE)
		return cut_short(reader, "its records");
	memcpy(&header, bytes.data, HEADER_SIZE);

	bool foreign =
		header.type >= PERF_RECORD_FIRST_SIMPLEPERF &&
		(reader->simpleperf || header.type >> 8 == PERF_RECORD_FIRST_SIMPLEPERF >> 8);
	size_t size = foreign ? (size_t)header.misc << 16 | header.size : header.size;

	if (size < HEADER_SIZE || size > end - in->position)
		return error_new("at byte %" PRIu64 ": a damaged record, of size %zu", in->position,
				 size);
	if (foreign)
		return skip(reader, size);
	bytes = input_peek(in, size);
	if (bytes.size < size)
		return cut_short(reader, "a record");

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
	TRY(error_within(compressed ? expand(reader, &record) : deliver(reader, &record),
			 "at byte %" PRIu64, in->position));
	input_skip(in, size);
	return record.type == PERF_RECORD_AUXTRACE ? read_trace(reader, payload)
						   : skip(reader, payload);
}

/* With a size of 0, the records go on to the end of the input. */
static struct error *read_records(struct perf_reader *reader, struct perf_section data)
{
	uint64_t end = data.size ? data.offset + data.size : UINT64_MAX;
	struct input *in = reader->in;

	if (!input_skip(in, data.offset))
		return cut_short(reader, "its header");
	while (data.size ? in->position < end : input_peek(in, 1).size)
		TRY(read_record(reader, end));
	return reader->expanded.count ? cut_short(reader, "a compressed record") : input_error(in);
}

/* The caller frees `*data`, after a failure too. */
static struct error *read_section(struct perf_reader *reader, struct perf_section section,
				  const char *what, uint8_t **data)
{
	if (section.size > MAX_SECTION)
		return error_new("%s take %" PRIu64 " bytes; the limit is %zu", what, section.size,
				 MAX_SECTION);
	*data = xrealloc(NULL, section.size + 1, 1);
	if (file_read_at(reader->in->fd, *data, section.size, section.offset))
		return NULL;
	return error_new("the recording is cut short or damaged: %s are not at byte %" PRIu64, what,
			 section.offset);
}

static struct error *read_events(struct perf_reader *reader, const struct perf_header *header)
{
	autofree uint8_t *attrs = NULL;
	struct perf_section list;

	if (header->attr_size < PERF_ATTR_SIZE_VER0 + sizeof(list))
		return error_new("damaged header: attributes of %" PRIu64 " bytes",
				 header->attr_size);
	TRY(read_section(reader, header->attrs, "the events' attributes", &attrs));
	for (size_t at = 0; header->attrs.size - at >= header->attr_size; at += header->attr_size) {
		struct bytes attr = { attrs + at, header->attr_size - sizeof(list) };
		autofree uint8_t *ids = NULL;

		memcpy(&list, attr.data + attr.size, sizeof(list));
		TRY(read_section(reader, list, "the events' IDs", &ids));
		TRY(reader->handler->event(reader->self, attr, (struct bytes){ ids, list.size }));
	}
	return NULL;
}

static struct error *read_features(struct perf_reader *reader, const struct perf_header *header)
{
	struct perf_section entry = { header->data.offset + header->data.size, sizeof(entry) };
	uint64_t end = 0;
	struct stat status;

	for (unsigned feature = 0; feature < PERF_FEATURE_COUNT; feature++) {
		autofree uint8_t *place = NULL;
		autofree uint8_t *data = NULL;

		if (!(header->features[feature / 64] >> feature % 64 & 1))
			continue;
		TRY(read_section(reader, entry, "the features", &place));
		entry.offset += entry.size;

		struct perf_section section = { load64(place), load64(place + sizeof(uint64_t)) };

		end = MAX(end, add_saturating(section.offset, section.size));
		if (feature < PERF_FEATURE_BUILD_ID || feature > PERF_FEATURE_ARCH)
			continue;
		TRY(read_section(reader, section, "the features", &data));
		TRY(reader->handler->feature(reader->self, feature,
					     (struct bytes){ data, section.size }));
	}
	if (fstat(reader->in->fd, &status) || end > (uint64_t)status.st_size)
		return error_new("the recording is cut short in the features that end it");
	return NULL;
}

static struct error *read_file(struct perf_reader *reader, const struct perf_header *header)
{
	reader->simpleperf = header->features[PERF_FEATURE_FIRST_SIMPLEPERF / 64];
	reader->unfinished = !header->data.size;
	TRY(read_events(reader, header));

	/* The records are worth having even when the features after them are gone. */
	struct error *error = reader->unfinished ? NULL : read_features(reader, header);

	return error_first(read_records(reader, header->data), error);
}

/* Whatever the result, the input is then what could be copied. */
static struct error *make_seekable(struct input *in)
{
	struct error *error = NULL;
	bool regular = in->regular;
	struct input copy;
	int fd;

	TRY(file_open_temporary(NULL, &fd));
	for (struct bytes slice; !error && (slice = input_peek(in, DEFRAME_SLICE)).size;
	     input_skip(in, slice.size))
		if (!file_write_at(fd, slice.data, slice.size, in->position))
			error = error_system("cannot copy it to a temporary file");
	error = error_first(error, input_error(in));
	input_adopt(&copy, fd, in->name);
	copy.regular = regular;
	copy.hook = in->hook;
	input_close(in);
	*in = copy;
	return error;
}

static bool has_magic(struct bytes bytes, const char *magic)
{
	return bytes.size >= strlen(magic) && memcmp(bytes.data, magic, strlen(magic)) == 0;
}

static bool is_text(struct bytes bytes)
{
	for (size_t i = 0; i < bytes.size; i++)
		if (iscntrl(bytes.data[i]) && !isspace(bytes.data[i]))
			return false;
	return true;
}

static const char *identify(struct bytes start)
{
	static const struct {
		const char *magic, *description;
	} kinds[] = {
		{ "2ELIFREP", "big-endian perf data, which is not supported" },
		{ "PERFFILE", "perf data in a format older than CoreSight support" },
		{ STREAM_MAGIC, "a cs-pipe stream already; leave cs-demux out" },
		{ "\177ELF", "an ELF file, not a recording" },
		{ "\037\213", "gzip data; expand it first" },
		{ "\3757zXZ", "xz data; expand it first" },
		{ "BZh", "bzip2 data; expand it first" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (has_magic(start, kinds[i].magic))
			return kinds[i].description;
	return is_text(start) ? "text, not perf data"
			      : "not perf data; for a bare trace dump, use --raw";
}

static struct error *read_header(struct perf_reader *reader, struct perf_header *header)
{
	struct bytes start = input_peek(reader->in, sizeof(*header));

	if (!start.size)
		return input_error(reader->in) ?: error_new("the input is empty");
	if (memcmp(start.data, PERF_MAGIC, MIN(start.size, sizeof(header->magic))) != 0)
		return error_new("this is %s", identify(start));
	memcpy(header, start.data, start.size);
	if (header->size == PERF_PIPE_HEADER_SIZE && start.size >= PERF_PIPE_HEADER_SIZE)
		return NULL;
	if (start.size < sizeof(*header))
		return cut_short(reader, "its header");
	if (header->size < sizeof(*header))
		return error_new("damaged header: its size is %" PRIu64, header->size);
	if (header->data.offset < sizeof(*header) ||
	    header->data.size >= UINT64_MAX - header->data.offset)
		return error_new("damaged header: the records are out of bounds");
	return NULL;
}

struct error *perf_read(struct perf_reader *reader)
{
	struct perf_header header = { 0 };
	struct error *error;

	TRY(read_header(reader, &header));
	if (header.size == PERF_PIPE_HEADER_SIZE) {
		error = read_records(reader, (struct perf_section){ .offset = header.size });
	} else {
		error = reader->in->seekable ? NULL : make_seekable(reader->in);
		error = error_first(error, read_file(reader, &header));
	}
	ZSTD_freeDCtx(reader->zstd);
	vec_free(&reader->expanded);
	return error;
}
