#include "stream/reader.h"

#define MAGIC_SIZE (sizeof(STREAM_MAGIC) - 1)

static const struct {
	uint32_t stage;
	const char *program, *result;
} stage_names[] = {
	{ STAGE_DEMUX, "cs-demux", "demultiplexed" },
	{ STAGE_ORDER, "cs-order", "ordered" },
	{ STAGE_DECODE, "cs-decode", "decoded" },
	{ STAGE_SYMBOLIZE, "cs-symbolize", "symbolized" },
	{ STAGE_LINES, "cs-symbolize --lines", "given source lines" },
	{ STAGE_PACK, "cs-pack", "packed" },
	{ STAGE_SPLIT, "cs-split", "split" },
};

struct error *stream_require(uint32_t stages, uint32_t needs)
{
	for (size_t i = 0; i < ARRAY_SIZE(stage_names); i++)
		if (needs & ~stages & stage_names[i].stage)
			return error_new("the stream has not been %s; put %s before this stage",
					 stage_names[i].result, stage_names[i].program);
	return NULL;
}

struct error *stream_check_stages(const struct stream_handler *handler, uint32_t stages)
{
	uint32_t needs = handler->needs;

	if (stages & STAGE_PROFILE)
		return handler->takes_counts
			       ? NULL
			       : error_new("this is a partial profile; cs-profile reads it");
	for (size_t i = ARRAY_SIZE(stage_names); i--;)
		if (handler->refuses & stages & stage_names[i].stage)
			return error_new(
				"the stream has been %s already; this stage cannot follow %s",
				stage_names[i].result, stage_names[i].program);
	/* Name the earliest stage that is missing. */
	if (needs & (STAGE_SYMBOLIZE | STAGE_LINES))
		needs |= STAGE_DECODE;
	if (needs & STAGE_DECODE)
		needs |= STAGE_ORDER;
	return stream_require(stages, needs);
}

static bool begins_with(struct bytes bytes, const char *magic)
{
	return bytes.size >= MAGIC_SIZE && memcmp(bytes.data, magic, MAGIC_SIZE) == 0;
}

static struct error *cut_short(struct input *in)
{
	return input_error(in)
		       ?: error_new("the stream is cut short, after %" PRIu64 " bytes",
				    in->position);
}

static struct error *damaged(const struct input *in, const char *part)
{
	return error_new("the stream is damaged: the %s at byte %" PRIu64 " fails its checksum",
			 part, in->position);
}

static bool is_sound(const struct stream_header *header)
{
	return header->guard == STREAM_GUARD && header->checksum == stream_header_checksum(header);
}

static struct error *read_header(struct input *in, struct stream_header *header)
{
	size_t size = offsetof(struct stream_header, guard);

	input_detect_compression(in);

	struct bytes bytes = input_peek(in, size);

	if (!bytes.size)
		return input_error(in) ?: error_new("the input is empty");
	if (begins_with(bytes, "PERFILE2"))
		return error_new("this is perf data; put cs-demux before this stage");
	if (memcmp(bytes.data, STREAM_MAGIC, MIN(bytes.size, MAGIC_SIZE)) != 0)
		return error_new("not a cs-pipe stream at byte %" PRIu64 "; cs-demux makes one",
				 in->position);
	if (bytes.size < size)
		return cut_short(in);
	memcpy(header, bytes.data, size);
	if (header->major != STREAM_MAJOR)
		return error_new("stream version %u.%u needs a newer cs-pipe; this one reads %u",
				 header->major, header->minor, STREAM_MAJOR);
	if (header->minor) {
		size = sizeof(*header);
		bytes = input_peek(in, size);
		if (bytes.size < size)
			return cut_short(in);
		memcpy(header, bytes.data, size);
		if (!is_sound(header))
			return damaged(in, "header");
	}
	input_skip(in, size);
	return NULL;
}

/* The frame stays in the input's window until skip_frame(). */
static struct error *peek_frame(struct stream_reader *reader, struct frame *frame)
{
	struct input *in = reader->in;
	bool checked = reader->header.minor;
	struct frame_header header;
	size_t header_size = checked ? FRAME_OVERHEAD : sizeof(header);
	struct bytes bytes = input_peek(in, header_size);

	reader->between_streams = begins_with(bytes, STREAM_MAGIC);
	if (bytes.size < header_size || reader->between_streams)
		return cut_short(in);
	memcpy(&header, bytes.data, sizeof(header));
	if (header.size > FRAME_MAX_SIZE)
		return error_new("at byte %" PRIu64 ": a frame of %u bytes; the limit is %zu",
				 in->position, header.size, FRAME_MAX_SIZE);

	size_t length = header_size + header.size + frame_padding(header.size);

	bytes = input_peek(in, length);
	if (bytes.size < length)
		return cut_short(in);
	if (checked && load64(bytes.data + sizeof(header)) !=
			       frame_checksum(&header, bytes.data + header_size))
		return damaged(in, "frame");
	*frame = (struct frame){ header.type,
				 header.flags,
				 { bytes.data + header_size, header.size } };
	reader->frame_length = length;
	return NULL;
}

static void skip_frame(struct stream_reader *reader)
{
	input_skip(reader->in, reader->frame_length);
	reader->frame_length = 0;
}

static struct error *locate(const struct stream_header *header, uint64_t position,
			    struct error *error)
{
	/* What looks like damage may be a value that a later version added. */
	if (header->minor > STREAM_MINOR)
		error = error_within(error, "stream version %u.%u may need a newer cs-pipe",
				     header->major, header->minor);
	return error_within(error, "at byte %" PRIu64, position);
}

struct error *stream_locate(const struct stream_reader *reader, struct error *error)
{
	return locate(&reader->header, reader->in->position, error);
}

struct error *stream_refuse(struct stream_reader *reader, uint64_t position, struct error *error)
{
	reader->between_streams = reader->lost_place = false;
	return locate(&reader->header, position, error);
}

static struct error *parse_frame(const struct frame *frame, struct record *record)
{
	if (!frame->type || (frame->type >= FRAME_TYPE_END && frame->flags & FRAME_REQUIRED))
		return error_new("frame type %u is damaged, or needs a newer cs-pipe", frame->type);
	return record_parse(frame, record);
}

/* Most readers give queued flow only at its schedule, so without one they would drop it unseen. */
static struct error *check_schedule(struct stream_reader *reader, const struct record *record)
{
	bool drops_queues = record->type == FRAME_RESET ||
			    (record->type == FRAME_END && status_is_complete(record->end.status));

	if (reader->owes_schedule && drops_queues)
		return error_new("a paths frame has no schedule frame after it");
	if (record->type == FRAME_PATHS || record->type == FRAME_SCHEDULE)
		reader->owes_schedule = record->type == FRAME_PATHS;
	return NULL;
}

struct error *stream_next(struct stream_reader *reader, struct frame *frame, struct record *record)
{
	skip_frame(reader);

	struct error *error = peek_frame(reader, frame);

	reader->lost_place = error && !reader->between_streams;
	TRY(error);
	TRY(stream_locate(reader, parse_frame(frame, record)));
	if (frame->type == FRAME_END) {
		reader->between_streams = true;
		if (!status_is_complete(record->end.status) &&
		    record->end.status != STATUS_INTERRUPTED)
			record->end.status = STATUS_FAILED;
	}
	return stream_locate(reader, check_schedule(reader, record));
}

struct error *stream_begin(struct stream_reader *reader)
{
	struct frame frame = { 0 };
	struct record record = { 0 };

	reader->between_streams = reader->lost_place = reader->owes_schedule = false;
	TRY(read_header(reader->in, &reader->header));

	struct bytes first = input_peek(reader->in, sizeof(frame.type));

	if (first.size < sizeof(frame.type) || load16(first.data) != FRAME_END)
		return NULL;
	TRY(stream_next(reader, &frame, &record));
	/* An empty stream that is done has a kind like any other, so its end is read again. */
	if (record.end.status == STATUS_DONE) {
		reader->frame_length = 0;
		reader->between_streams = false;
	}
	return error_status(record.end.status);
}

/* A stream that was cut inside a frame may have others after it, at any offset. */
static bool find_header(struct input *in)
{
	struct stream_header header;

	for (struct bytes bytes; (bytes = input_peek(in, sizeof(header))).size == sizeof(header);) {
		memcpy(&header, bytes.data, sizeof(header));
		if (begins_with(bytes, STREAM_MAGIC) && is_sound(&header)) {
			input_align(in);
			return true;
		}
		bytes = input_held(in);

		const uint8_t *next = memchr(bytes.data + 1, *STREAM_MAGIC, bytes.size - 1);

		input_skip(in, next ? (size_t)(next - bytes.data) : bytes.size);
	}
	return false;
}

bool stream_follows(struct stream_reader *reader)
{
	skip_frame(reader);
	if (reader->lost_place)
		return find_header(reader->in);
	return reader->between_streams && (input_peek(reader->in, 1).size || reader->in->error);
}
