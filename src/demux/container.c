/* The header, and the sections that a file has around its records. */
#include "demux/container.h"

#include <ctype.h>
#include <sys/stat.h>

#include "base/file.h"
#include "stream/frame.h"

#define MAX_SECTION (32 * MIB)

struct error *container_cut_short(struct container *container, const char *where)
{
	return input_error(container->in)
		       ?: error_new("the recording is cut short in %s, at byte %" PRIu64, where,
				    container->in->position);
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

/* A section that lies ahead, without moving there. The bytes last until the next call. */
static struct error *look_at(struct container *container, struct perf_section section,
			     const char *what, byte_vec *copy)
{
	struct input *in = container->in;

	copy->count = 0;
	if (section.size > MAX_SECTION)
		return error_new("%s take %" PRIu64 " bytes; the limit is %zu", what, section.size,
				 MAX_SECTION);
	vec_reserve(copy, section.size);
	if (in->seekable) {
		if (!file_read_at(in->fd, copy->items, section.size, section.offset))
			return error_new(
				"the recording is cut short or damaged: %s are not at byte %" PRIu64,
				what, section.offset);
		copy->count = section.size;
	} else if (section.size) {
		uint64_t distance = section.offset - in->position;

		if (distance > MAX_SECTION)
			return error_new("%s are out of reach in a pipe; name the file instead",
					 what);

		struct bytes ahead = input_peek(in, distance + section.size);

		if (ahead.size < distance + section.size)
			return container_cut_short(container, what);
		vec_append(copy, ahead.data + distance, section.size);
	}
	return NULL;
}

static void free_bytes(byte_vec *bytes)
{
	vec_free(bytes);
}

static struct error *read_events(struct container *container, const struct perf_header *header)
{
	CLEANUP(free_bytes) byte_vec attrs = { 0 };
	CLEANUP(free_bytes) byte_vec ids = { 0 };

	if (header->attr_size < PERF_ATTR_SIZE_VER0 + sizeof(struct perf_section))
		return error_new("damaged header: attributes of %" PRIu64 " bytes",
				 header->attr_size);
	TRY(look_at(container, header->attrs, "the events' attributes", &attrs));
	for (size_t at = 0; attrs.count - at >= header->attr_size; at += header->attr_size) {
		struct bytes attr = { attrs.items + at,
				      header->attr_size - sizeof(struct perf_section) };
		struct perf_section list;

		memcpy(&list, attr.data + attr.size, sizeof(list));
		TRY(look_at(container, list, "the events' IDs", &ids));
		TRY(container->handler->event(container->self, attr,
					      (struct bytes){ ids.items, ids.count }));
	}
	return NULL;
}

static bool has_feature(const struct perf_header *header, unsigned feature)
{
	return header->features[feature / 64] >> feature % 64 & 1;
}

/* Returns false if the input ends before the offset. */
static bool reach(struct input *in, uint64_t offset)
{
	struct stat status;

	if (in->seekable)
		return !fstat(in->fd, &status) && offset <= (uint64_t)status.st_size;
	return input_skip(in, subtract_saturating(offset, in->position));
}

static struct error *read_feature(struct container *container, unsigned feature,
				  struct perf_section section)
{
	CLEANUP(free_bytes) byte_vec data = { 0 };

	if (feature < PERF_FEATURE_BUILD_ID || feature > PERF_FEATURE_ARCH ||
	    !reach(container->in, section.offset))
		return NULL;
	TRY(look_at(container, section, "the features", &data));
	return container->handler->feature(container->self, feature,
					   (struct bytes){ data.items, data.count });
}

/* After the records comes a table, with a section for each feature in the header's set. */
static struct error *read_features(struct container *container, const struct perf_header *header)
{
	struct perf_section table = { .offset = header->data.offset + header->data.size };
	CLEANUP(free_bytes) byte_vec sections = { 0 };
	uint64_t end = 0;

	for (unsigned feature = 0; feature < PERF_FEATURE_COUNT; feature++)
		table.size += has_feature(header, feature) * sizeof(struct perf_section);
	TRY(look_at(container, table, "the features", &sections));

	struct cursor cursor = cursor_over(sections.items, sections.count);

	for (unsigned feature = 0; feature < PERF_FEATURE_COUNT; feature++) {
		struct perf_section section;

		if (!has_feature(header, feature))
			continue;
		section.offset = cursor_u64(&cursor);
		section.size = cursor_u64(&cursor);
		TRY(read_feature(container, feature, section));
		end = MAX(end, add_saturating(section.offset, section.size));
	}
	if (!reach(container->in, end))
		return input_error(container->in)
			       ?: error_new(
					  "the recording is cut short in the features that end it");
	return NULL;
}

static struct error *read_data(struct container *container, struct perf_section data)
{
	if (!input_skip(container->in, data.offset))
		return container_cut_short(container, "its header");
	return container_read_records(container, data.size ? data.offset + data.size : UINT64_MAX);
}

static struct error *read_file(struct container *container, const struct perf_header *header)
{
	if (header->data.offset < sizeof(*header) ||
	    header->data.size >= UINT64_MAX - header->data.offset)
		return error_new("damaged header: the records are out of bounds");
	container->simpleperf = header->features[PERF_FEATURE_FIRST_SIMPLEPERF / 64];
	container->unfinished = !header->data.size;
	TRY(read_events(container, header));
	if (container->unfinished)
		return read_data(container, header->data);
	if (!container->in->seekable) {
		TRY(read_data(container, header->data));
		TRY(read_features(container, header));
		/* Reading to the end checks zstd's checksum, and spares the writer a SIGPIPE. */
		input_skip(container->in, UINT64_MAX);
		return input_error(container->in);
	}

	/* The records are worth having even when what follows them is gone. */
	struct error *features_error = read_features(container, header);
	struct error *error = read_data(container, header->data);

	if (error)
		error_free(features_error);
	return error ?: features_error;
}

struct error *container_read(struct container *container)
{
	struct bytes start = input_peek(container->in, sizeof(struct perf_header));
	struct perf_header header = { 0 };

	if (!start.size)
		return input_error(container->in) ?: error_new("the input is empty");
	if (memcmp(start.data, PERF_MAGIC, MIN(start.size, sizeof(header.magic))) != 0)
		return error_new("this is %s", identify(start));
	memcpy(&header, start.data, start.size);
	if (start.size <
	    (header.size == PERF_PIPE_HEADER_SIZE ? PERF_PIPE_HEADER_SIZE : sizeof(header)))
		return container_cut_short(container, "its header");
	if (header.size == PERF_PIPE_HEADER_SIZE)
		return read_data(container,
				 (struct perf_section){ .offset = PERF_PIPE_HEADER_SIZE });
	if (header.size < sizeof(header))
		return error_new("damaged header: its size is %" PRIu64, header.size);
	return read_file(container, &header);
}
