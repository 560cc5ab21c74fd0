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

struct reading {
	struct input *in;
	const struct stream_handler *handler;
	void *self;
	struct stream_header header;
	bool lost_place; /* nothing more of the input can be read */
};

struct error *stream_require(uint32_t stages, uint32_t needs)
{
	for (size_t i = 0; i < ARRAY_SIZE(stage_names); i++)
		if (needs & ~stages & stage_names[i].stage)
			return error_new("the stream has not been %s; put %s before this stage",
					 stage_names[i].result, stage_names[i].program);
	return NULL;
}

static struct error *check_stages(const struct stream_handler *handler, uint32_t stages)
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

static struct error *read_header(struct input *in, struct stream_header *header)
{
	struct bytes bytes = input_peek(in, sizeof(*header));

	if (!bytes.size)
		return input_error(in) ?: error_new("the input is empty");
	if (begins_with(bytes, "PERFILE2"))
		return error_new("this is perf data; put cs-demux before this stage");
	if (memcmp(bytes.data, STREAM_MAGIC, MIN(bytes.size, MAGIC_SIZE)) != 0)
		return error_new("not a cs-pipe stream at byte %" PRIu64 "; cs-demux makes one",
				 in->position);
	if (bytes.size < sizeof(*header))
		return cut_short(in);
	memcpy(header, bytes.data, sizeof(*header));
	if (header->major != STREAM_MAJOR)
		return error_new("stream version %u.%u needs a newer cs-pipe; this one reads %u",
				 header->major, header->minor, STREAM_MAJOR);
	input_skip(in, sizeof(*header));
	return NULL;
}

static size_t frame_length(size_t payload_size)
{
	return sizeof(struct frame_header) + payload_size + frame_padding(payload_size);
}

/* The frame stays in the input's window until it is skipped. */
static struct error *peek_frame(struct reading *reading, struct frame *frame)
{
	struct input *in = reading->in;
	struct frame_header header;
	struct bytes bytes = input_peek(in, sizeof(header));

	if (bytes.size < sizeof(header))
		return cut_short(in);
	if (begins_with(bytes, STREAM_MAGIC)) {
		reading->lost_place = false;
		return cut_short(in);
	}
	memcpy(&header, bytes.data, sizeof(header));
	if (header.size > FRAME_MAX_SIZE)
		return error_new("at byte %" PRIu64 ": a frame of %u bytes; the limit is %zu",
				 in->position, header.size, FRAME_MAX_SIZE);

	size_t size = frame_length(header.size);

	bytes = input_peek(in, size);
	if (bytes.size < size)
		return cut_short(in);
	*frame = (struct frame){ header.type,
				 header.flags,
				 { bytes.data + sizeof(header), header.size } };
	return NULL;
}

static struct error *deliver(struct reading *reading, const struct frame *frame,
			     struct record *record)
{
	TRY(record_parse(frame, record));
	if (frame->type == FRAME_END)
		return NULL;
	if (!frame->type || frame->type >= FRAME_TYPE_END) {
		if (!frame->type || frame->flags & FRAME_REQUIRED)
			return error_new("frame type %u is damaged, or needs a newer cs-pipe",
					 frame->type);
		if (frame->flags & FRAME_POSITIONAL && reading->handler->rearranges)
			return NULL;
	}
	return reading->handler->frame(reading->self, frame, record);
}

static enum status closing_status(uint32_t field)
{
	bool known =
		field == STATUS_DONE || field == STATUS_INCOMPLETE || field == STATUS_INTERRUPTED;

	return known ? (enum status)field : STATUS_FAILED;
}

/* What looks like damage may be a value that a later version added. */
static struct error *refusal(const struct reading *reading, struct error *error)
{
	if (reading->header.minor > STREAM_MINOR)
		error = error_within(error, "stream version %u.%u may need a newer cs-pipe",
				     reading->header.major, reading->header.minor);
	return error_within(error, "at byte %" PRIu64, reading->in->position);
}

static struct error *read_frames(struct reading *reading)
{
	struct input *in = reading->in;
	struct record record = { 0 };

	while (record.type != FRAME_END) {
		struct frame frame = { 0 };

		TRY(peek_frame(reading, &frame));
		TRY(refusal(reading, deliver(reading, &frame, &record)));
		input_skip(in, frame_length(frame.payload.size));
	}
	reading->lost_place = false;
	return error_status(closing_status(record.end.status));
}

void stream_write_failure(struct output *out, enum status status)
{
	stream_write_header(out, STAGE_DEMUX);
	stream_write_end(out, status);
}

/* Such a stream has no kind: whatever reads it takes its status, and has nothing to add. */
static enum status take_bare_failure(struct input *in)
{
	struct frame_header header;
	struct bytes bytes = input_peek(in, sizeof(header) + FRAME_ALIGNMENT);

	if (bytes.size < sizeof(header) + FRAME_ALIGNMENT)
		return STATUS_DONE;
	memcpy(&header, bytes.data, sizeof(header));
	if (header.type != FRAME_END || header.size < sizeof(uint32_t) ||
	    header.size > FRAME_MAX_SIZE)
		return STATUS_DONE;

	enum status status = closing_status(load32(bytes.data + sizeof(header)));

	if (status != STATUS_DONE)
		input_skip(in, frame_length(header.size));
	return status;
}

static enum status report(const struct input *in, struct error *error)
{
	return error_report(error_within(error, "%s", in->name));
}

static enum status read_stream(struct reading *reading, struct output *relay)
{
	const struct stream_handler *handler = reading->handler;
	struct input *in = reading->in;
	enum status status = report(in, read_header(in, &reading->header));
	uint32_t stages = reading->header.stages;

	reading->lost_place = true;
	if (!status && (status = take_bare_failure(in)))
		reading->lost_place = false;
	if (!status)
		status = report(in, check_stages(handler, stages));
	if (status) {
		if (relay)
			stream_write_failure(relay, status);
		return status;
	}
	if (relay)
		stream_relay_header(relay, &reading->header, handler->adds);
	status = report(in, handler->begin(reading->self, stages) ?: read_frames(reading));
	status = status_worse(status, error_report(handler->end(reading->self, status)));
	if (relay)
		stream_write_end(relay, status);
	return status;
}

enum status stream_read(struct input *in, const struct stream_handler *handler, void *self,
			struct output *relay)
{
	struct reading reading = { .in = in, .handler = handler, .self = self };
	enum status status = STATUS_DONE;

	do
		status = status_worse(status, read_stream(&reading, relay));
	while (!reading.lost_place && status != STATUS_INTERRUPTED && input_peek(in, 1).size);

	/* Compressed input can turn out damaged, and Ctrl-C can come, between two streams. */
	enum status late = reading.lost_place ? STATUS_DONE : report(in, input_error(in));

	if (late && relay)
		stream_write_failure(relay, late);
	return status_worse(status, late);
}
