#include "demux/tpiu.h"

#define HALF_SYNC 0x7fff

static const uint32_t barrier[] = { FRAME_SYNC, FRAME_SYNC, FRAME_SYNC, FRAME_SYNC };

/* Memory holds syncs only as whole barriers. One sync in the middle may just be damage. */
bool tpiu_recognise(struct bytes start)
{
	unsigned evidence = 0;

	for (size_t at = 0; at + sizeof(barrier) <= start.size && evidence < 2; at++) {
		if (load32(start.data + at) != FRAME_SYNC)
			continue;
		if (at % FORMATTER_FRAME == 0 &&
		    memcmp(start.data + at, barrier, sizeof(barrier)) == 0)
			at += sizeof(barrier) - 1;
		else
			evidence += at < FORMATTER_FRAME ? 2 : 1;
	}
	return evidence >= 2;
}

static void take_sync(struct tpiu *tpiu, byte_vec *frames)
{
	const size_t earlier_bytes = sizeof(FRAME_SYNC) - 1;

	if (!tpiu->synced)
		tpiu->skipped -= earlier_bytes;
	else if (tpiu->size != earlier_bytes)
		vec_append(frames, barrier, sizeof(barrier));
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
