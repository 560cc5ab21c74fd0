#include "demux/deframe.h"

#define FRAME_DATA (FORMATTER_FRAME - 1)

/* Room for whole-frame stores, and a size that spreads the lanes over the cache's sets. */
#define LANE_SIZE (DEFRAME_SLICE + 320)

/* The low bit of each even byte in half a frame. */
#define EVEN_BITS UINT64_C(0x0001000100010001)
#define TWO_SYNCS ((uint64_t)FRAME_SYNC << 32 | FRAME_SYNC)

typedef uint64_t halves __attribute__((vector_size(FORMATTER_FRAME)));

struct bytes lanes_bytes(const struct lanes *lanes, unsigned id)
{
	const uint8_t *start = lanes->memory + id * LANE_SIZE;

	return (struct bytes){ start, (size_t)(lanes->ends[id] - start) };
}

void lanes_clear(struct lanes *lanes)
{
	while (lanes->used_count)
		lanes->ends[lanes->used[--lanes->used_count]] = NULL;
}

void lanes_free(struct lanes *lanes)
{
	free(lanes->memory);
}

static inline uint8_t *lane_end(struct lanes *lanes, uint8_t id)
{
	if (likely(lanes->ends[id]))
		return lanes->ends[id];
	lanes->used[lanes->used_count++] = id;
	return lanes->memory + id * LANE_SIZE;
}

/* Moves four flags to the EVEN_BITS. */
static inline uint64_t spread(uint64_t flags)
{
	return flags * UINT64_C(0x0000200040008001) & EVEN_BITS;
}

/* The reverse, except that the bits land two apart, each at its byte's index. */
static inline unsigned gather(uint64_t half)
{
	return (unsigned)((half & EVEN_BITS) * UINT64_C(0x0100040010004000) >> 56) & 0x55;
}

/*
 * Returns how many frames come before a barrier. Each stretch of one ID is copied with a store of
 * a whole frame, whose excess the next one overwrites.
 */
static size_t unpack(const uint8_t *frames, size_t count, uint8_t *current, struct lanes *lanes)
{
	uint8_t data[2 * FORMATTER_FRAME] = { 0 };
	uint8_t id = *current;
	uint8_t *to = lane_end(lanes, id);
	size_t done;

	for (done = 0; done < count; done++) {
		const uint8_t *frame = frames + done * FORMATTER_FRAME;
		uint64_t low = load64(frame), high = load64(frame + 8), flags = high >> 56;
		halves restored = { low | spread(flags & 15), high | spread(flags >> 4) };
		size_t from = 0;

		memcpy(to, &restored, FORMATTER_FRAME);
		if (!((low | high) & EVEN_BITS)) {
			to += FRAME_DATA;
			continue;
		}
		if (unlikely(low == TWO_SYNCS && high == TWO_SYNCS))
			break;
		memcpy(data, &restored, FORMATTER_FRAME);
		for (unsigned ids = gather(low) | gather(high) << 8; ids; ids &= ids - 1) {
			size_t at = (size_t)__builtin_ctz(ids);
			size_t waits = (flags & 0x7f) >> at / 2 & 1; /* no data follows the last */

			to += at - from;
			*to = frame[at + 1];
			lanes->ends[id] = to + waits;
			id = frame[at] >> 1;
			to = lane_end(lanes, id);
			from = at + 1 + waits;
			memcpy(to, data + from, FORMATTER_FRAME);
		}
		to += FRAME_DATA - from;
	}
	lanes->ends[id] = to;
	*current = done < count ? ID_UNKNOWN : id;
	return done;
}

static void advance(struct bytes *input, size_t size)
{
	input->data += size;
	input->size -= size;
}

/* Returns true when the partial frame has become a whole one. */
static bool fill_partial(struct deframer *deframer, struct bytes *input)
{
	size_t taken = MIN(input->size, (size_t)FORMATTER_FRAME - deframer->partial_size);

	memcpy(deframer->partial + deframer->partial_size, input->data, taken);
	advance(input, taken);
	deframer->partial_size = (deframer->partial_size + taken) % FORMATTER_FRAME;
	return taken && !deframer->partial_size;
}

bool deframe(struct deframer *deframer, struct bytes *input, struct lanes *lanes)
{
	if (!lanes->memory)
		lanes->memory = xrealloc(NULL, ID_COUNT, LANE_SIZE);
	if (deframer->partial_size && fill_partial(deframer, input) &&
	    !unpack(deframer->partial, 1, &deframer->id, lanes))
		return true;

	size_t count = input->size / FORMATTER_FRAME;
	size_t done = unpack(input->data, count, &deframer->id, lanes);
	bool barrier = done < count;

	advance(input, (done + barrier) * FORMATTER_FRAME);
	if (!barrier)
		fill_partial(deframer, input);
	return barrier;
}
