#include "stream/frame.h"

const char *const stage_words[] = { "demux", "order",  "decode", "symbolize", "lines",
				    "pack",  "filter", "split",	 "profile",   NULL };

void stream_relay_header(struct output *out, const struct stream_header *input, uint32_t adds)
{
	struct stream_header header = { .major = STREAM_MAJOR,
					.minor = MAX(input->minor, STREAM_MINOR),
					.stages = input->stages | adds };

	memcpy(header.magic, STREAM_MAGIC, sizeof(header.magic));
	output_write(out, &header, sizeof(header));
}

void stream_write_header(struct output *out, uint32_t stages)
{
	stream_relay_header(out, &(struct stream_header){ 0 }, stages);
}

void stream_write_end(struct output *out, enum status status)
{
	uint32_t field = status;

	frame_write(out, FRAME_END, &(struct bytes){ (const uint8_t *)&field, sizeof(field) }, 1);
}

void stream_write_failure(struct output *out, enum status status)
{
	stream_write_header(out, STAGE_DEMUX);
	stream_write_end(out, status);
}

static void write_parts(struct output *out, struct frame_header header, const struct bytes *parts,
			size_t count)
{
	static const uint8_t zeros[FRAME_ALIGNMENT];

	for (size_t i = 0; i < count; i++)
		header.size += (uint32_t)parts[i].size;
	output_write(out, &header, sizeof(header));
	for (size_t i = 0; i < count; i++)
		output_write(out, parts[i].data, parts[i].size);
	output_write(out, zeros, frame_padding(header.size));
}

void frame_write(struct output *out, enum frame_type type, const struct bytes *parts, size_t count)
{
	/* Every reader knows every type of version 1.0, so none of them needs a flag. */
	write_parts(out, (struct frame_header){ .type = (uint16_t)type }, parts, count);
}

void frame_copy(struct output *out, const struct frame *frame)
{
	write_parts(out, (struct frame_header){ .type = frame->type, .flags = frame->flags },
		    &frame->payload, 1);
}
