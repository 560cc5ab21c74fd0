#include "etm/formatter.h"

#define FRAME_DATA (FORMATTER_FRAME - 1)

/* Room for whole-frame stores, and a size that spreads the buffers over the cache's sets. */
#define BUFFER_SIZE (DEFRAME_SLICE + 320)

/* The low bit of each even byte in half a frame. */
#define EVEN_BITS UINT64_C(0x0001000100010001)
#define TWO_SYNCS ((uint64_t)FRAME_SYNC << 32 | FRAME_SYNC)
#define HALF_SYNC 0x7fff

typedef uint64_t halves __attribute__((vector_size(FORMATTER_FRAME)));

struct bytes deframed_bytes(const struct deframed *deframed, unsigned id)
{
	const uint8_t *start = deframed->memory + id * BUFFER_SIZE;

	return (struct bytes){ start, (size_t)(deframed->ends[id] - start) };
}

void deframed_clear(struct deframed *deframed)
{
	while (deframed->id_count)
		deframed->ends[deframed->ids[--deframed->id_count]] = NULL;
}

void deframed_free(struct deframed *deframed)
{
	free(deframed->memory);
}

static inline uint8_t *buffer_end(struct deframed *deframed, uint8_t id)
{
	if (likely(deframed->ends[id]))
		return deframed->ends[id];
	deframed->ids[deframed->id_count++] = id;
	return deframed->memory + id * BUFFER_SIZE;
}

/* Moves four flags to the EVEN_BITS. */
#define SPREAD(flags) ((flags)*UINT64_C(0x0000200040008001) & EVEN_BITS)

#define BITS_1(flags)                                                                              \
	{                                                                                          \
		SPREAD((flags)&15), SPREAD((flags) >> 4)                                           \
	}
#define BITS_4(n) BITS_1(n), BITS_1((n) + 1), BITS_1((n) + 2), BITS_1((n) + 3)
#define BITS_16(n) BITS_4(n), BITS_4((n) + 4), BITS_4((n) + 8), BITS_4((n) + 12)
#define BITS_64(n) BITS_16(n), BITS_16((n) + 16), BITS_16((n) + 32), BITS_16((n) + 48)

/* For each last byte of a frame, the low bits that it gives to the even ones. */
static const halves low_bits[256] = { BITS_64(0), BITS_64(64), BITS_64(128), BITS_64(192) };

/* Stores 16 bytes, of which the next store overwrites what is not data. */
static inline void restore(uint8_t *to, const uint8_t *frame)
{
	halves bytes;

	memcpy(&bytes, frame, FORMATTER_FRAME);
	bytes |= low_bits[frame[FRAME_DATA]];
	memcpy(to, &bytes, FORMATTER_FRAME);
}

static inline bool has_ids(const uint8_t *frame)
{
	return (load64(frame) | load64(frame + 8)) & EVEN_BITS;
}

static inline bool is_barrier(const uint8_t *frame)
{
	return load64(frame) == TWO_SYNCS && load64(frame + 8) == TWO_SYNCS;
}

/* A bit for each ID in half a frame, at its byte's index. */
static inline unsigned find_ids(uint64_t half)
{
	return (unsigned)((half & EVEN_BITS) * UINT64_C(0x0100040010004000) >> 56) & 0x55;
}

/* For a frame with IDs. `to` is the end of the current ID's buffer, and so is the result. */
static inline uint8_t *split_frame(const uint8_t *frame, uint8_t *to, uint8_t *id,
				   struct deframed *deframed)
{
	unsigned ids = find_ids(load64(frame)) | find_ids(load64(frame + 8)) << 8;
	size_t delays = frame[FRAME_DATA] & 0x7f; /* no data follows the last ID */
	uint8_t data[2 * FORMATTER_FRAME] = { 0 };
	size_t from = 0;

	restore(to, frame);
	restore(data, frame);
	for (; ids; ids &= ids - 1) {
		size_t at = (size_t)__builtin_ctz(ids), waits = delays >> at / 2 & 1;

		to += at - from;
		*to = frame[at + 1];
		deframed->ends[*id] = to + waits;
		*id = frame[at] >> 1;
		to = buffer_end(deframed, *id);
		from = at + 1 + waits;
		memcpy(to, data + from, FORMATTER_FRAME);
	}
	return to + FRAME_DATA - from;
}

/* Returns how many frames come before a barrier. */
static size_t unpack(const uint8_t *frames, size_t count, uint8_t *current,
		     struct deframed *deframed)
{
	const uint8_t *frame = frames, *end = frames + count * FORMATTER_FRAME;
	uint8_t id = *current;
	uint8_t *to = buffer_end(deframed, id);

	for (; frame < end; frame += FORMATTER_FRAME) {
		if (likely(!has_ids(frame))) {
			restore(to, frame);
			to += FRAME_DATA;
		} else if (likely(!is_barrier(frame))) {
			to = split_frame(frame, to, &id, deframed);
		} else {
			break;
		}
	}
	deframed->ends[id] = to;
	*current = frame < end ? ID_UNKNOWN : id;
	return (size_t)(frame - frames) / FORMATTER_FRAME;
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

bool deframe(struct deframer *deframer, struct bytes *input, struct deframed *deframed)
{
	if (!deframed->memory)
		deframed->memory = xrealloc(NULL, ID_COUNT, BUFFER_SIZE);
	if (deframer->partial_size && fill_partial(deframer, input) &&
	    !unpack(deframer->partial, 1, &deframer->id, deframed))
		return true;

	size_t count = input->size / FORMATTER_FRAME;
	size_t done = unpack(input->data, count, &deframer->id, deframed);
	bool barrier = done < count;

	advance(input, (done + barrier) * FORMATTER_FRAME);
	if (!barrier)
		fill_partial(deframer, input);
	return barrier;
}

size_t deframer_span_to_id(const struct deframer *deframer, struct bytes input)
{
	if (deframer->partial_size)
		return MIN(input.size, (size_t)FORMATTER_FRAME - deframer->partial_size);
	for (size_t end = FORMATTER_FRAME; end <= input.size; end += FORMATTER_FRAME)
		if (has_ids(input.data + end - FORMATTER_FRAME))
			return end;
	return input.size;
}

static const uint32_t barrier_frame[] = { FRAME_SYNC, FRAME_SYNC, FRAME_SYNC, FRAME_SYNC };

/* Memory holds syncs only as whole barriers. One sync in the middle may just be damage. */
bool tpiu_recognise(struct bytes start)
{
	unsigned evidence = 0;

	for (size_t at = 0; at + FORMATTER_FRAME <= start.size && evidence < 2; at++) {
		if (load32(start.data + at) != FRAME_SYNC)
			continue;
		if (at % FORMATTER_FRAME == 0 &&
		    memcmp(start.data + at, barrier_frame, FORMATTER_FRAME) == 0)
			at += FORMATTER_FRAME - 1;
		else
			evidence += at < FORMATTER_FRAME ? 2 : 1;
	}
	return evidence >= 2;
}

static void take_sync(struct tpiu *tpiu, byte_vec *frames)
{
	const size_t earlier_bytes = sizeof(FRAME_SYNC) - 1;

	if (!tpiu->synced) {
		tpiu->skipped -= earlier_bytes;
	} else if (tpiu->size != earlier_bytes) {
		vec_append(frames, barrier_frame, FORMATTER_FRAME);
		tpiu->slips++;
	}
	tpiu->synced = true;
	tpiu->size = 0;
}

static void take_byte(struct tpiu *tpiu, uint8_t byte, byte_vec *frames)
{
	tpiu->frame[tpiu->size++] = byte;
	if (tpiu->size % 2 == 0 && tpiu->recent >> 16 == HALF_SYNC) {
		tpiu->size -= 2;
	} else if (tpiu->size == FORMATTER_FRAME) {
		vec_append(frames, tpiu->frame, FORMATTER_FRAME);
		tpiu->size = 0;
	}
}

void tpiu_align(struct tpiu *tpiu, struct bytes input, byte_vec *frames)
{
	for (size_t i = 0; i < input.size; i++) {
		tpiu->recent = tpiu->recent >> 8 | (uint32_t)input.data[i] << 24;
		if (tpiu->recent == FRAME_SYNC)
			take_sync(tpiu, frames);
		else if (tpiu->synced)
			take_byte(tpiu, input.data[i], frames);
		else
			tpiu->skipped++;
	}
}
