#include "demux/dump/framing.h"

#include "base/cursor.h"
#include "etm/opencsd.h"

/* The rest of a block is the probe's own status. */
#define DSTREAM_PAYLOAD 504

_Static_assert(DEFRAME_SLICE % DSTREAM_BLOCK == 0, "a slice begins with a block");

struct bytes framing_align(enum framing framing, struct tpiu *tpiu, struct bytes slice,
			   byte_vec *frames)
{
	size_t payload = framing == FRAMING_DSTREAM ? DSTREAM_PAYLOAD : DSTREAM_BLOCK;

	frames->count = 0;
	for (size_t at = 0; at < slice.size; at += DSTREAM_BLOCK)
		tpiu_align(tpiu, (struct bytes){ slice.data + at, MIN(slice.size - at, payload) },
			   frames);
	return (struct bytes){ frames->items, frames->count };
}

/* What one way of reading gives. */
struct framing_score {
	uint64_t sound;	  /* bytes from each sync packet up to the next bad packet */
	uint64_t faults;  /* such bad packets, and bytes of padding that are not zero */
	bool has_unnamed; /* sound bytes before the first trace ID */
	bool has_others;  /* IDs that are not the unit's */
};

struct framing_trial {
	struct opencsd *packets;
	struct bytes ids;
	struct deframed deframed;
	struct framing_score score;
	bool synced;
};

static void score_packet(void *self, const struct opencsd_packet *packet)
{
	struct framing_trial *trial = self;

	trial->score.faults += trial->synced && packet->is_bad;
	trial->synced = packet->is_sync || (trial->synced && !packet->is_bad);
	trial->score.sound += trial->synced ? packet->bytes.size : 0;
}

static void score_trace(struct framing_trial *trial, struct bytes trace)
{
	trace.size -= count_trailing(trace, 0);
	opencsd_reset(trial->packets, 0);
	opencsd_feed(trial->packets, trace);
	trial->synced = false;
}

static struct framing_score score_unframed(struct framing_trial *trial, struct bytes trace)
{
	trial->score = (struct framing_score){ 0 };
	score_trace(trial, trace);
	return trial->score;
}

static void score_id(struct framing_trial *trial, uint8_t id)
{
	struct bytes bytes = deframed_bytes(&trial->deframed, id);
	uint64_t before = trial->score.sound;

	if (id == ID_PADDING) {
		for (size_t i = 0; i < bytes.size; i++)
			trial->score.faults += bytes.data[i] != 0;
	} else if (id == ID_UNKNOWN) {
		score_trace(trial, bytes);
		trial->score.has_unnamed |= trial->score.sound > before;
	} else if (id < ID_FIRST_RESERVED) {
		if (!trial->ids.size || memchr(trial->ids.data, id, trial->ids.size))
			score_trace(trial, bytes);
		else
			trial->score.has_others = true;
	}
}

static struct framing_score score_frames(struct framing_trial *trial, struct bytes frames)
{
	struct deframer deframer = DEFRAMER_START;

	trial->score = (struct framing_score){ 0 };
	while (frames.size) {
		deframe(&deframer, &frames, &trial->deframed);
		for (size_t i = 0; i < trial->deframed.id_count; i++)
			score_id(trial, trial->deframed.ids[i]);
		deframed_clear(&trial->deframed);
	}

	/* An ITM's sync is the same as ETMv3's, so the bytes could be either's. */
	trial->score.has_unnamed &= !trial->score.has_others;
	return trial->score;
}

/* Without half of the sound bytes, few faults only mean that few syncs were found. */
static bool is_clearly_better(struct framing_score one, struct framing_score other)
{
	return one.sound > 2 * other.sound ||
	       (2 * one.sound > other.sound && 2 * one.faults < other.faults);
}

/* Read in the wrong way, a port's syncs fall within frames. */
static uint64_t count_slips(enum framing framing, struct bytes start)
{
	struct tpiu tpiu = { 0 };
	byte_vec frames = { 0 };

	framing_align(framing, &tpiu, start, &frames);
	vec_free(&frames);
	return tpiu.slips;
}

/* Most dumps begin with a frame, so another offset must be clearly better than all the others. */
static struct error *choose_offset(struct framing_trial *trial, struct bytes start,
				   struct found_framing *found)
{
	struct framing_score scores[FORMATTER_FRAME] = { score_frames(trial, start) };
	size_t best = 0;

	*found = (struct found_framing){ FRAMING_MEMORY, 0, scores[0].has_unnamed };
	if (!scores[0].faults && 2 * scores[0].sound > start.size)
		return NULL;
	for (size_t at = 1; at < MIN(FORMATTER_FRAME, start.size); at++) {
		scores[at] =
			score_frames(trial, (struct bytes){ start.data + at, start.size - at });
		if (is_clearly_better(scores[at], scores[best]))
			best = at;
	}

	struct framing_score unframed = score_unframed(trial, start);

	if (unframed.sound > 2 * scores[best].sound || !scores[best].sound) {
		*found = (struct found_framing){ .framing = unframed.sound ? FRAMING_NONE
									   : FRAMING_UNKNOWN };
		return NULL;
	}
	for (size_t at = 1; best && at < FORMATTER_FRAME; at++)
		if (at != best && !is_clearly_better(scores[best], scores[at]))
			return error_new(
				"it begins within a frame, and the next may be at byte %zu or "
				"%zu; cut off what precedes it, and give --framing memory",
				MIN(at, best), MAX(at, best));
	found->offset = best;
	found->has_unnamed = scores[best].has_unnamed;
	return NULL;
}

static void choose_port(struct framing_trial *trial, struct bytes start,
			struct found_framing *found)
{
	bool blocks = 2 * count_slips(FRAMING_DSTREAM, start) < count_slips(FRAMING_TPIU, start);
	byte_vec frames = { 0 };

	found->framing = blocks ? FRAMING_DSTREAM : FRAMING_TPIU;
	found->has_unnamed = score_frames(trial, framing_align(found->framing, &(struct tpiu){ 0 },
							       start, &frames))
				     .has_unnamed;
	vec_free(&frames);
}

/* Unwritten memory would pass for a sync in any reading. Frames stay aligned without it. */
static struct bytes without_zeros(struct bytes bytes, byte_vec *kept)
{
	for (struct cursor cursor = cursor_in(bytes); cursor.left;) {
		size_t zeros = count_leading(
			(struct bytes){ cursor.at, MIN(cursor.left, 3 * FORMATTER_FRAME) }, 0);
		size_t size = MIN(cursor.left, FORMATTER_FRAME);
		const uint8_t *next = cursor_take(&cursor, size);

		if (zeros < 3 * FORMATTER_FRAME)
			vec_append(kept, next, size);
	}
	return (struct bytes){ kept->items, kept->count };
}

struct error *framing_find(struct bytes start, const struct source_record *unit, struct bytes ids,
			   struct found_framing *found)
{
	struct framing_trial trial = { .ids = ids };
	struct error *error = NULL;
	byte_vec written = { 0 };

	*found = (struct found_framing){ 0 };
	TRY(opencsd_open_packets(&trial.packets, unit, score_packet, &trial));
	if (tpiu_recognise(start))
		choose_port(&trial, start, found);
	else
		error = choose_offset(&trial, without_zeros(start, &written), found);
	vec_free(&written);
	opencsd_close(trial.packets);
	deframed_free(&trial.deframed);
	return error;
}
