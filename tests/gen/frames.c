#include "frames.h"

#include <stdlib.h>
#include <string.h>

enum {
	FLAGS_BYTE = FRAME_BYTES - 1,
	FSYNC = 0x7fffffff,
	HSYNC = 0x7fff,
	DSTREAM_PAYLOAD = 504,
};

static void advance(struct formatter *formatter, struct bytes *out)
{
	if (++formatter->used < FLAGS_BYTE)
		return;
	put_bytes(out, formatter->frame, FRAME_BYTES);
	memset(formatter->frame, 0, FRAME_BYTES);
	formatter->used = 0;
}

/* Bit 0 of an even byte marks an ID, so there the data's own bit 0 moves to the flags. */
static void put_data(struct formatter *formatter, struct bytes *out, uint8_t byte)
{
	unsigned at = formatter->used;

	if (at % 2 == 0) {
		formatter->frame[FLAGS_BYTE] |= (byte & 1) << at / 2;
		byte &= 0xfe;
	}
	formatter->frame[at] = byte;
	advance(formatter, out);
}

/*
 * An ID needs an even byte. At an odd one it swaps places with the data before it, and its flag
 * says that it takes effect one byte late.
 */
static void put_id(struct formatter *formatter, struct bytes *out, uint8_t id)
{
	uint8_t *frame = formatter->frame;
	unsigned pair = formatter->used / 2;

	if (formatter->used % 2) {
		frame[2 * pair + 1] = frame[2 * pair] | (frame[FLAGS_BYTE] >> pair & 1);
		frame[FLAGS_BYTE] |= 1 << pair;
	}
	frame[2 * pair] = id << 1 | 1;
	formatter->id = id;
	formatter->has_id = true;
	advance(formatter, out);
}

void frames_put(struct formatter *formatter, struct bytes *out, uint8_t id,
		const struct bytes *trace)
{
	if (trace->size && (!formatter->has_id || formatter->id != id))
		put_id(formatter, out, id);
	for (size_t i = 0; i < trace->size; i++)
		put_data(formatter, out, trace->data[i]);
}

void frames_flush(struct formatter *formatter, struct bytes *out)
{
	if (formatter->used)
		put_id(formatter, out, 0);
	while (formatter->used)
		put_data(formatter, out, 0);
	formatter->has_id = false;
}

void frames_barrier(struct formatter *formatter, struct bytes *out)
{
	frames_flush(formatter, out);
	for (int i = 0; i < 4; i++)
		put_u32(out, FSYNC);
}

void frames_to_tpiu(struct bytes *out, const struct bytes *frames, bool hsyncs)
{
	for (size_t i = 0; i < frames->size; i++) {
		if (i % (4 * FRAME_BYTES) == 0)
			put_u32(out, FSYNC);
		/* Every 22 bytes, so that they fall at different places in a frame. */
		if (hsyncs && i % 22 == 6)
			put_u16(out, HSYNC);
		put_u8(out, frames->data[i]);
	}
}

void frames_to_dstream(struct bytes *out, const struct bytes *frames)
{
	struct bytes port = { 0 };

	frames_to_tpiu(&port, frames, false);
	for (size_t left = padding_to(port.size, DSTREAM_PAYLOAD); left >= 4; left -= 4)
		put_u32(&port, FSYNC);
	for (size_t at = 0; at + DSTREAM_PAYLOAD <= port.size; at += DSTREAM_PAYLOAD) {
		put_bytes(out, port.data + at, DSTREAM_PAYLOAD);
		/* Readers skip the footer. These bytes would derail one that did not. */
		put_fill(out, 0x55, 8);
	}
	free(port.data);
}
