#include "demux/perf/reader.h"

#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "base/file.h"
#include "etm/formatter.h"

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

static bool is_compressed(const struct perf_record *record)
{
	return record->type == PERF_RECORD_COMPRESSED || record->type == PERF_RECORD_COMPRESSED2;
}

/* Takes the whole records off the front of a buffer, and leaves the start of the next. */
static struct error *take_buffered(struct perf_reader *reader, byte_vec *buffer,
				   struct error *(*take)(struct perf_reader *reader,
							 const struct perf_record *record))
{
	struct cursor cursor = cursor_over(buffer->items, buffer->count);
	struct perf_record record;

	while (cursor_perf_record(&cursor, &record)) {
		if (record.type == PERF_RECORD_AUXTRACE)
			return error_new(
				"an AUXTRACE record inside a compressed one, or a feature");
		TRY(take(reader, &record));
	}
	if (cursor.left > UINT16_MAX)
		return error_new("a damaged record inside a compressed one, or a feature");
	vec_remove(buffer, 0, buffer->count - cursor.left);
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
		TRY(take_buffered(reader, &reader->expanded, deliver));
		if (from.pos == from.size && to.pos < to.size)
			return NULL;
	}
	return error_new("a compressed record expands to more than %zu MiB", MAX_EXPANDED / MIB);
}

static struct error *take_record(struct perf_reader *reader, const struct perf_record *record)
{
	return is_compressed(record) ? expand(reader, record) : deliver(reader, record);
}

static bool begins_zstd_frame(struct input *in)
{
	struct bytes next = input_peek(in, sizeof(uint32_t));

	return next.size == sizeof(uint32_t) && load32(next.data) == ZSTD_MAGICNUMBER;
}

static void free_zstd(ZSTD_DCtx **zstd)
{
	ZSTD_freeDCtx(*zstd);
}

/* `simpleperf record -z` makes a zstd frame of each AUXTRACE record's bytes. */
static struct error *read_compressed_trace(struct perf_reader *reader, uint64_t size)
{
	CLEANUP(free_zstd) ZSTD_DCtx *zstd = must_have(ZSTD_createDCtx());
	autofree uint8_t *slice = xrealloc(NULL, DEFRAME_SLICE, 1);
	ZSTD_outBuffer to = { slice, DEFRAME_SLICE, 0 };

	for (bool last = false; !last;) {
		struct bytes next = input_peek(reader->in, MIN(size, EXPANSION_STEP));
		ZSTD_inBuffer from = { next.data, next.size, 0 };
		size_t unfinished = ZSTD_decompressStream(zstd, &to, &from);

		if (ZSTD_isError(unfinished))
			return error_new("at byte %" PRIu64 ": damaged compressed trace: %s",
					 reader->in->position, ZSTD_getErrorName(unfinished));
		input_skip(reader->in, from.pos);
		size -= from.pos;
		last = !size && !unfinished;

		bool cut = !last && !next.size && to.pos < to.size;

		if (to.pos == to.size || (to.pos && (last || cut))) {
			TRY(reader->handler->trace(reader->self, (struct bytes){ slice, to.pos },
						   last));
			to.pos = 0;
		}
		if (cut)
			return cut_short(reader, "its trace");
	}
	return NULL;
}

static struct error *read_trace(struct perf_reader *reader, uint64_t size)
{
	if (reader->simpleperf && reader->zstd && size && begins_zstd_frame(reader->in))
		return read_compressed_trace(reader, size);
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
	uint64_t payload = payload_size(&record);

	if (payload > end - in->position - size)
		return error_new("at byte %" PRIu64 ": a damaged record, followed by %" PRIu64
				 " bytes",
				 in->position, payload);
	TRY(error_within(take_record(reader, &record), "at byte %" PRIu64, in->position));
	input_skip(in, size);
	return record.type == PERF_RECORD_AUXTRACE ? read_trace(reader, payload)
						   : skip(reader, payload);
}

/* Records of no stated length end with the input, or where another recording begins. */
static bool has_more_records(struct input *in)
{
	struct bytes next = input_peek(in, strlen(PERF_MAGIC));

	return next.size && !perf_has_magic(next) && !begins_zstd_frame(in);
}

/* A size of 0 stands for an unknown one. */
static struct error *read_records(struct perf_reader *reader, struct perf_section data)
{
	struct input *in = reader->in;

	if (!input_skip(in, data.offset))
		return cut_short(reader, "its header");

	uint64_t end = data.size ? add_saturating(in->position, data.size) : UINT64_MAX;

	while (data.size ? in->position < end : has_more_records(in))
		TRY(read_record(reader, end));
	return reader->expanded.count ? cut_short(reader, "a compressed record") : input_error(in);
}

/* Also notes where the file ends, which is after its last section. */
static uint64_t locate(struct perf_reader *reader, struct perf_section section)
{
	uint64_t offset = add_saturating(reader->start, section.offset);

	if (section.size)
		reader->end = MAX(reader->end, add_saturating(offset, section.size));
	return offset;
}

static struct error *read_section_to(struct perf_reader *reader, struct perf_section section,
				     const char *what, void *to)
{
	if (file_read_at(reader->sections, to, section.size, locate(reader, section)))
		return NULL;
	return error_new("the recording is cut short or damaged: %s are not at byte %" PRIu64, what,
			 section.offset);
}

/* The caller frees `*data`, after a failure too. */
static struct error *read_section(struct perf_reader *reader, struct perf_section section,
				  const char *what, uint8_t **data)
{
	*data = xrealloc(NULL, MIN(section.size, MAX_SECTION) + 1, 1);
	if (section.size > MAX_SECTION)
		return error_new("%s take %" PRIu64 " bytes; the limit is %zu", what, section.size,
				 MAX_SECTION);
	return read_section_to(reader, section, what, *data);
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

/* The maps of all of a phone's processes can be larger than any other section. */
static struct error *read_initial_records(struct perf_reader *reader, struct perf_section left)
{
	struct error *error = NULL;
	byte_vec buffer = { 0 };

	while (left.size && !error) {
		struct perf_section part = { left.offset, MIN(left.size, EXPANSION_STEP) };

		error = read_section_to(reader, part, "the features",
					vec_reserve(&buffer, part.size));
		buffer.count += part.size;
		error = error ?: take_buffered(reader, &buffer, take_record);
		left = (struct perf_section){ left.offset + part.size, left.size - part.size };
	}
	vec_free(&buffer);
	return error;
}

static struct error *read_feature(struct perf_reader *reader, unsigned feature,
				  struct perf_section section)
{
	autofree uint8_t *data = NULL;

	locate(reader, section);
	if (feature == PERF_FEATURE_INIT_MAP)
		return read_initial_records(reader, section);
	if (feature >= 64 || !(reader->handler->features >> feature & 1))
		return NULL;
	TRY(read_section(reader, section, "the features", &data));
	return reader->handler->feature(reader->self, feature,
					(struct bytes){ data, section.size });
}

static struct error *read_features(struct perf_reader *reader, const struct perf_header *header)
{
	struct perf_section entry = { header->data.offset + header->data.size, sizeof(entry) };
	struct perf_section section;
	struct stat status;

	for (unsigned feature = 0; feature < PERF_FEATURE_COUNT; feature++) {
		if (!(header->features[feature / 64] >> feature % 64 & 1))
			continue;
		TRY(read_section_to(reader, entry, "the features", &section));
		TRY(read_feature(reader, feature, section));
		entry.offset += entry.size;
	}
	if (fstat(reader->sections, &status) || reader->end > (uint64_t)status.st_size)
		return error_new("the recording is cut short in the features that end it");
	return NULL;
}

static struct error *read_file(struct perf_reader *reader, const struct perf_header *header)
{
	struct input *in = reader->in;

	reader->start = in->position;
	reader->simpleperf = header->features[PERF_FEATURE_FIRST_SIMPLEPERF / 64];
	reader->unfinished = !header->data.size;
	TRY(read_events(reader, header));

	/* The records are worth having even when the features after them are gone. */
	struct error *in_features = reader->unfinished ? NULL : read_features(reader, header);
	struct error *in_records = read_records(reader, header->data);

	if (!in_features && !reader->unfinished) {
		locate(reader, header->data);
		reader->reached_end =
			input_skip(in, subtract_saturating(reader->end, in->position));
	}
	return error_first(in_records, in_features);
}

/* Copies the rest of the input, but for the slices that lie within the hole. */
static struct error *copy_input(struct input *in, int fd, struct perf_section hole)
{
	uint64_t at = 0;

	for (struct bytes slice; (slice = input_peek(in, DEFRAME_SLICE)).size; at += slice.size) {
		bool skipped = at >= hole.offset && at + slice.size <= hole.offset + hole.size;

		if (!skipped && !file_write_at(fd, slice.data, slice.size, at))
			return error_system("its build IDs come last, but it cannot be copied to a "
					    "temporary file; name the file itself, or set TMPDIR");
		input_skip(in, slice.size);
	}
	return input_error(in);
}

/* A file that perf is still writing has no features, so its records are read as they come. */
static struct error *copy_head(struct input *in, int fd, const struct perf_header *header)
{
	struct bytes head = input_peek(in, MIN(header->data.offset, MAX_SECTION));

	return file_write_at(fd, head.data, head.size, in->position)
		       ? NULL
		       : error_system("cannot write a temporary file");
}

/* Takes over the descriptor, and goes on from its offset. */
static void reopen(struct input *in, int fd)
{
	struct input reopened;

	input_adopt(&reopened, fd, in->name);
	reopened.regular = in->regular;
	reopened.hook = in->hook;
	input_close(in);
	*in = reopened;
}

/* A compressed file can be expanded twice, so its records need no room in the copy. */
static struct error *read_unseekable_file(struct perf_reader *reader,
					  const struct perf_header *header)
{
	struct input *in = reader->in;
	bool rewinds = in->regular && !in->position;
	autoclose int copy = -1;

	TRY(file_open_temporary(NULL, &copy));
	reader->sections = copy;
	if (!header->data.size)
		return copy_head(in, copy, header) ?: read_file(reader, header);

	struct error *error =
		copy_input(in, copy, rewinds ? header->data : (struct perf_section){ 0 });

	if (rewinds)
		lseek(in->fd, -(off_t)in->bytes_read, SEEK_CUR);
	reopen(in, dup(rewinds ? in->fd : copy));
	return error_first(error, read_file(reader, header));
}

static struct error *read_header(struct perf_reader *reader, struct perf_header *header)
{
	struct bytes start = input_peek(reader->in, PERF_PIPE_HEADER_SIZE);

	memcpy(header, start.data, start.size);
	if (header->size == PERF_PIPE_HEADER_SIZE && start.size == PERF_PIPE_HEADER_SIZE)
		return NULL;
	start = input_peek(reader->in, sizeof(*header));
	if (start.size < sizeof(*header))
		return cut_short(reader, "its header");
	memcpy(header, start.data, sizeof(*header));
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
	reader->sections = reader->in->fd;
	if (header.size == PERF_PIPE_HEADER_SIZE)
		error = read_records(reader, (struct perf_section){ .offset = header.size });
	else if (reader->in->seekable)
		error = read_file(reader, &header);
	else
		error = read_unseekable_file(reader, &header);
	reader->reached_end |= !error;
	ZSTD_freeDCtx(reader->zstd);
	vec_free(&reader->expanded);
	return error;
}
