#include "order/merge_input.h"

/* A piece is cut only when all its packets have been scanned, however the bytes arrived. */
#define LOOK_AHEAD (PIECE_MAX_SIZE + 4 * KIB)

/* A sync and a trace info packet; with an address, a context and an atom they would be longer. */
#define LONGEST_PREAMBLE 20

#define TRCIDR0_48_BIT_TIMESTAMPS 6
#define ETMCCER_64_BIT_TIMESTAMPS (1u << 29)

struct merge_input *merge_input_new(const struct source_record *source, struct spill *spill,
				    struct clock *clock)
{
	struct merge_input *input = xcalloc(1, sizeof(*input));

	input->runs.spill = spill;
	input->clock = clock;
	input->wraps = source_is_etm4(source)
			       ? (source->idr0 >> 24 & 0x1f) == TRCIDR0_48_BIT_TIMESTAMPS
			       : !(source->etmccer & ETMCCER_64_BIT_TIMESTAMPS);
	input->commits_at_once = !source->idr8;
	timestamp_scan_init(&input->scan, source);
	return input;
}

void merge_input_free(struct merge_input *input)
{
	spill_fifo_free(&input->runs);
	vec_free(&input->pieces);
	vec_free(&input->window);
	timestamp_scan_free(&input->scan);
	free(input);
}

struct error *merge_input_add(struct merge_input *input, struct queued run)
{
	return spill_fifo_push(&input->runs, run);
}

static bool chunk_has_more(const struct merge_input *input)
{
	const struct queued *run = spill_fifo_first(&input->runs);

	return run && run->chunk == input->chunk.chunk;
}

static size_t uncut_size(const struct merge_input *input)
{
	return input->window_offset + input->window.count - input->position;
}

/* Moves the next run's bytes into the window, in place of those that are in pieces. */
static struct error *load_run(struct merge_input *input, struct run *header)
{
	struct spilled spilled = spill_fifo_first(&input->runs)->bytes;

	vec_remove(&input->window, 0, input->position - input->window_offset);
	input->window_offset = input->position;

	struct error *error =
		spill_take(input->runs.spill, spilled, vec_reserve(&input->window, spilled.size));

	if (error) {
		error_free(spill_fifo_pop(&input->runs));
		return error;
	}
	input->window.count += spilled.size - sizeof(*header);
	memcpy(header, input->window.items + input->window.count, sizeof(*header));
	return spill_fifo_pop(&input->runs);
}

static struct error *open_chunk(struct merge_input *input)
{
	struct queued run = *spill_fifo_first(&input->runs);

	input->window.count = input->next_cut = 0;
	input->window_offset = input->position = 0;
	input->restarted = input->chunk_is_open = true;
	input->undated = false;
	timestamp_scan_start_chunk(&input->scan);
	TRY(load_run(input, &input->chunk));
	input->chunk.after = run.after;
	input->rank = run.serial;
	if (input->clock->timebase.dates_sideband)
		input->time = input->last_stamp = run.after;
	else if (!clock_uses_timestamps(input->clock))
		input->time = run.time;
	return NULL;
}

/* How far the scan is ahead of the pieces. */
static size_t scanned_size(const struct merge_input *input)
{
	return (uint32_t)(input->scan.scanned - input->position);
}

static const struct cut *next_cut(const struct merge_input *input)
{
	return input->next_cut < input->scan.cuts.count ? &input->scan.cuts.items[input->next_cut]
							: NULL;
}

/* Whether no byte that is still to be scanned can change the next piece. */
static bool is_certain(const struct merge_input *input)
{
	const struct cut *cut = next_cut(input);

	return (cut && cut->ahead != UNDATED) || scanned_size(input) >= LOOK_AHEAD;
}

/* Scans until a piece is certain, or to the end of the chunk. */
static struct error *look_ahead(struct merge_input *input)
{
	while (!is_certain(input)) {
		size_t unscanned = uncut_size(input) - scanned_size(input);
		const uint8_t *end = input->window.items + input->window.count;
		struct run header;

		vec_remove(&input->scan.cuts, 0, input->next_cut);
		input->next_cut = 0;
		if (timestamp_scan_feed(&input->scan, (struct bytes){ end - unscanned, unscanned }))
			continue;
		if (!chunk_has_more(input))
			break;
		TRY(load_run(input, &header));
	}
	return NULL;
}

/* Returns UNTIL_CHUNK_ENDS for a timestamp to be ignored. One of 0 stands for an unknown time. */
static inline uint64_t time_of(struct merge_input *input, uint64_t timestamp, uint64_t earliest)
{
	struct clock *clock = input->clock;
	const struct run *chunk = &input->chunk;

	if (unlikely(!timestamp))
		return UNTIL_CHUNK_ENDS;

	uint64_t time = unlikely(input->wraps) ? clock_unwrap(clock, timestamp) : timestamp;

	if (clock->timebase.timebase == TIMEBASE_PERF)
		time = clock_convert(&clock->conversion, time);
	if (!clock->timebase.dates_sideband)
		return time;
	if (likely(time >= earliest && time <= chunk->before))
		return time;

	/* A timestamp far outside its chunk's AUX records is stuck or damaged, so ignore it. */
	uint64_t error = time > chunk->before ? time - chunk->before
					      : subtract_saturating(chunk->after, time);

	return error > CLOCK_SKEW ? UNTIL_CHUNK_ENDS : MIN(MAX(time, earliest), chunk->before);
}

/* After a restart, a piece ran shortly before the next timestamp, however old the last one is. */
static void date_restart(struct merge_input *input, struct dated_piece *piece, bool has_stamp)
{
	if (piece->until != UNTIL_CHUNK_ENDS) {
		input->time = piece->until;
	} else if (input->clock->timebase.dates_sideband) {
		input->time = input->chunk.before;
		input->undated |= has_stamp || piece->size == PIECE_MAX_SIZE;
	} else {
		piece->stale = clock_uses_timestamps(input->clock);
	}
}

static bool can_hold_flow(const struct dated_piece *piece)
{
	return (piece->size & PIECE_MAX_SIZE) > (piece->first ? LONGEST_PREAMBLE : 0);
}

/* `has_stamp` says that the cut's timestamp comes within the longest piece's bytes. */
static void date_piece(struct merge_input *input, struct dated_piece *piece, const struct cut *cut,
		       bool has_stamp)
{
	piece->until = has_stamp && !input->undated ? time_of(input, cut->timestamp, input->time)
						    : UNTIL_CHUNK_ENDS;

	bool ends_in_stamp = piece->until != UNTIL_CHUNK_ENDS && cut->kind == CUT_TIME;

	if (input->restarted)
		date_restart(input, piece, has_stamp);
	piece->time = piece->from = input->time;
	if (input->restarted && !ends_in_stamp && input->clock->timebase.dates_sideband &&
	    can_hold_flow(piece))
		piece->from = input->last_stamp;
	if (ends_in_stamp) {
		input->restarted = false;
		input->time = input->last_stamp = piece->until;
	} else if (cut && cut->kind != CUT_TIME) {
		input->restarted = true;
	}
}

static void cut_piece(struct merge_input *input, bool first)
{
	const struct cut *cut = next_cut(input);
	size_t reach = MIN(uncut_size(input), PIECE_MAX_SIZE);
	size_t size = cut ? (uint32_t)(cut->at - input->position) : SIZE_MAX;

	if (size > reach) {
		size = reach;
		cut = NULL;
	}

	uint32_t at = (uint32_t)(input->position - input->window_offset);

	input->position += size;
	input->next_cut += cut != NULL;
	input->chunk_is_open = uncut_size(input) || chunk_has_more(input);

	bool pauses = cut && cut->kind == CUT_PAUSE && input->commits_at_once;
	struct dated_piece piece = { .at = at,
				     .size = (uint16_t)(size | (pauses ? PIECE_PAUSES : 0)),
				     .first = first,
				     .last = !input->chunk_is_open };

	date_piece(input, &piece, cut, cut && size + cut->ahead <= reach);
	vec_push(&input->pieces, piece);
}

/* The fast form of cut_piece(), for pieces that run from one good timestamp to the next. */
static void cut_plain_pieces(struct merge_input *input)
{
	const struct cut *cut = next_cut(input);

	if (!cut || input->restarted)
		return;

	const struct cut *end = vec_last(&input->scan.cuts); /* which may end the chunk */
	struct dated_piece *piece = vec_reserve(&input->pieces, (size_t)(end - cut));
	uint64_t position = input->position, time = input->time;

	for (; cut < end && cut->kind == CUT_TIME && cut->at != end->at; cut++) {
		uint32_t size = (uint32_t)(cut->at - position);
		uint64_t until = time_of(input, cut->timestamp, time);

		if (size > PIECE_MAX_SIZE || until == UNTIL_CHUNK_ENDS)
			break;
		*piece++ = (struct dated_piece){ .from = time,
						 .time = time,
						 .until = until,
						 .at = (uint32_t)(position - input->window_offset),
						 .size = (uint16_t)size };
		position += size;
		time = until;
	}
	input->pieces.count = (size_t)(piece - input->pieces.items);
	input->next_cut = (size_t)(cut - input->scan.cuts.items);
	input->position = position;
	input->time = input->last_stamp = time;
}

struct error *merge_input_refill(struct merge_input *input)
{
	bool first = !input->chunk_is_open;

	if (first && !spill_fifo_first(&input->runs))
		return NULL;

	struct error *error = (first ? open_chunk(input) : NULL) ?: look_ahead(input);

	input->taken = input->position - input->window_offset;
	if (error)
		return error;
	input->pieces.count = 0;
	cut_piece(input, first);
	if (input->chunk_is_open)
		cut_plain_pieces(input);
	input->piece = input->pieces.items;
	input->end = input->piece + input->pieces.count;
	return NULL;
}

struct bytes merge_input_take_passed(struct merge_input *input)
{
	size_t start = input->taken;

	input->taken = merge_input_has_piece(input) ? input->piece->at
						    : input->position - input->window_offset;
	return (struct bytes){ input->window.items + start, input->taken - start };
}
