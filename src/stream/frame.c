#include "stream/frame.h"

#include <xxhash.h>

/* Where the library was built with it, this header makes the same calls use AVX2. */
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#endif

#include "stream/record.h"

uint64_t stream_header_checksum(const struct stream_header *header)
{
	return XXH3_64bits(header, offsetof(struct stream_header, guard));
}

uint64_t frame_checksum(const struct frame_header *header, const void *payload)
{
	return XXH3_64bits_withSeed(payload, header->size + frame_padding(header->size),
				    load64(header));
}

const char *const stage_words[] = { "demux", "order",  "decode", "symbolize", "lines",
				    "pack",  "filter", "split",	 "profile",   NULL };

void stream_relay_header(struct output *out, const struct stream_header *input, uint32_t adds)
{
	struct stream_header header = { .major = STREAM_MAJOR,
					.minor = MAX(input->minor, STREAM_MINOR),
					.stages = input->stages | adds,
					.guard = STREAM_GUARD };

	memcpy(header.magic, STREAM_MAGIC, sizeof(header.magic));
	header.checksum = stream_header_checksum(&header);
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

static const uint8_t zeros[FRAME_ALIGNMENT];

static uint64_t checksum_of_parts(const struct frame_header *header, const struct bytes *parts,
				  size_t count)
{
	XXH3_state_t *state = must_have(XXH3_createState());

	XXH3_64bits_reset_withSeed(state, load64(header));
	for (size_t i = 0; i < count; i++)
		XXH3_64bits_update(state, parts[i].data, parts[i].size);
	XXH3_64bits_update(state, zeros, frame_padding(header->size));

	uint64_t checksum = XXH3_64bits_digest(state);

	XXH3_freeState(state);
	return checksum;
}

/* A small frame is put together in the output's buffer, where one call gives its checksum. */
static void write_small(struct output *out, struct frame_header header, const struct bytes *parts,
			size_t count)
{
	char *start = output_reserve(out, FRAME_OVERHEAD + header.size + FRAME_ALIGNMENT);
	char *end = start + FRAME_OVERHEAD;

	for (size_t i = 0; i < count; i++)
		if (parts[i].size)
			end = mempcpy(end, parts[i].data, parts[i].size);
	memcpy(end, zeros, sizeof(zeros));

	uint64_t checksum = frame_checksum(&header, start + FRAME_OVERHEAD);

	memcpy(mempcpy(start, &header, sizeof(header)), &checksum, sizeof(checksum));
	output_commit(out, end + frame_padding(header.size));
}

static void write_parts(struct output *out, struct frame_header header, const struct bytes *parts,
			size_t count)
{
	for (size_t i = 0; i < count; i++)
		header.size += (uint32_t)parts[i].size;
	if (header.size < OUTPUT_DIRECT) {
		write_small(out, header, parts, count);
		return;
	}
	output_write(out, &header, sizeof(header));
	output_write(out, &(uint64_t){ checksum_of_parts(&header, parts, count) },
		     sizeof(uint64_t));
	for (size_t i = 0; i < count; i++)
		output_write(out, parts[i].data, parts[i].size);
	output_write(out, zeros, frame_padding(header.size));
}

void frame_write(struct output *out, enum frame_type type, const struct bytes *parts, size_t count)
{
	/* Every reader that passes the header's guard knows these types, so none needs a flag. */
	write_parts(out, (struct frame_header){ .type = (uint16_t)type }, parts, count);
}

void frame_copy(struct output *out, const struct frame *frame)
{
	if (frame->type == FRAME_FILE) {
		struct record record;
		struct error *error = record_parse(frame, &record);

		if (error || file_is_private(&record.file))
			output_make_private(out);
		error_free(error);
	}
	write_parts(out, (struct frame_header){ frame->type, frame->flags, 0 }, &frame->payload, 1);
}
