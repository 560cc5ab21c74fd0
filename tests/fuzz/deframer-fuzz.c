/*
 * The deframer, fed in slices of any size, against one that takes a byte at a time as the
 * architecture describes it. The first byte of the input is the size of a slice.
 */
#include "etm/formatter.h"

/* What each ID received; BARRIER is appended to all of them. */
typedef VEC(uint16_t) received[ID_COUNT];

#define BARRIER 0x100

static void note_barrier(received got)
{
	for (size_t id = 0; id < ID_COUNT; id++)
		vec_push(&got[id], BARRIER);
}

/* Returns the ID in force after the frame. */
static unsigned plain_frame(const uint8_t *frame, unsigned id, received got)
{
	for (unsigned at = 0; at < FORMATTER_FRAME; at += 2) {
		unsigned flag = frame[FORMATTER_FRAME - 1] >> at / 2 & 1, previous = id;
		bool is_id = frame[at] & 1;

		if (is_id)
			id = frame[at] >> 1;
		else
			vec_push(&got[id], frame[at] | flag);
		if (at + 2 < FORMATTER_FRAME)
			vec_push(&got[is_id && flag ? previous : id], frame[at + 1]);
	}
	return id;
}

static void deframe_plainly(struct bytes input, received got)
{
	static const uint32_t barrier[] = { FRAME_SYNC, FRAME_SYNC, FRAME_SYNC, FRAME_SYNC };
	unsigned id = ID_UNKNOWN;

	for (size_t at = 0; at + FORMATTER_FRAME <= input.size; at += FORMATTER_FRAME) {
		if (memcmp(input.data + at, barrier, sizeof(barrier)) != 0) {
			id = plain_frame(input.data + at, id, got);
		} else {
			note_barrier(got);
			id = ID_UNKNOWN;
		}
	}
}

static void deframe_slice(struct deframer *deframer, struct bytes slice, received got)
{
	static struct deframed deframed;

	while (slice.size) {
		bool barrier = deframe(deframer, &slice, &deframed);

		for (size_t i = 0; i < deframed.id_count; i++) {
			struct bytes bytes = deframed_bytes(&deframed, deframed.ids[i]);

			for (size_t at = 0; at < bytes.size; at++)
				vec_push(&got[deframed.ids[i]], bytes.data[at]);
		}
		deframed_clear(&deframed);
		if (barrier)
			note_barrier(got);
	}
}

static void require_same(const void *one, size_t one_size, const void *other, size_t other_size)
{
	if (one_size != other_size || (one_size && memcmp(one, other, one_size) != 0))
		abort();
}

static void check_frames(struct bytes input, size_t step)
{
	struct deframer deframer = DEFRAMER_START;
	received expected = { 0 }, got = { 0 };

	deframe_plainly(input, expected);
	for (size_t at = 0; at < input.size; at += step)
		deframe_slice(&deframer,
			      (struct bytes){ input.data + at, MIN(step, input.size - at) }, got);
	for (size_t id = 0; id < ID_COUNT; id++) {
		require_same(got[id].items, got[id].count * sizeof(uint16_t), expected[id].items,
			     expected[id].count * sizeof(uint16_t));
		vec_free(&got[id]);
		vec_free(&expected[id]);
	}
}

static void check_port(struct bytes input, size_t step)
{
	byte_vec whole = { 0 }, sliced = { 0 };
	struct tpiu tpiu = { 0 };

	tpiu_recognise(input);
	tpiu_align(&(struct tpiu){ 0 }, input, &whole);
	for (size_t at = 0; at < input.size; at += step)
		tpiu_align(&tpiu, (struct bytes){ input.data + at, MIN(step, input.size - at) },
			   &sliced);
	require_same(whole.items, whole.count, sliced.items, sliced.count);
	if (whole.count % FORMATTER_FRAME || tpiu.skipped > input.size)
		abort();
	vec_free(&whole);
	vec_free(&sliced);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;

	struct bytes input = { data + 1, size - 1 };
	size_t step = *data ?: DEFRAME_SLICE;

	check_frames(input, step);
	check_port(input, step);
	return 0;
}
