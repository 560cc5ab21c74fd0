#include "order/lane.h"

/* A piece is cut only when all its packets have been scanned, however the bytes arrived. */
#define LOOK_AHEAD (PIECE_MAX_SIZE + 4 * KIB)

/* A sync and a trace info packet; with an address, a context and an atom they would be longer. */
#define LONGEST_PREAMBLE 20

#define TRCIDR0_48_BIT_TIMESTAMPS 6
#define ETMCCER_64_BIT_TIMESTAMPS (1u << 29)

struct lane *lane_new(const struct source_record *source, struct store *store, struct clock *clock)
{
	struct lane *lane = xcalloc(1, sizeof(*lane));

	lane->runs.store = store;
	lane->clock = clock;
	lane->wraps = source_is_etm4(source)
			      ? (source->idr0 >> 24 & 0x1f) == TRCIDR0_48_BIT_TIMESTAMPS
			      : !(source->etmccer & ETMCCER_64_BIT_TIMESTAMPS);
	lane->commits_at_once = !source->idr8;
	scanner_init(&lane->scanner, source);
	return lane;
}

void lane_free(struct lane *lane)
{
	backlog_free(&lane->runs);
	vec_free(&lane->pieces);
	vec_free(&lane->window);
	scanner_free(&lane->scanner);
	free(lane);
}

struct error *lane_add(struct lane *lane, struct held run)
{
	return backlog_push(&lane->runs, run);
}

static bool chunk_has_more(const struct lane *lane)
{
	const struct held *run = backlog_first(&lane->runs);

	return run && run->chunk == lane->chunk.chunk;
}

static size_t uncut_size(const struct lane *lane)
{
	return lane->window_offset + lane->window.count - lane->position;
}

/* Moves the next run's bytes into the window, in place of those that have gone. */
static struct error *load_run(struct lane *lane, struct run *header)
{
	struct stored stored = backlog_first(&lane->runs)->stored;

	vec_remove(&lane->window, 0, lane->position - lane->window_offset);
	lane->window_offset = lane->position;

	struct error *error =
		store_take(lane->runs.store, stored, vec_reserve(&lane->window, stored.size));

	if (error) {
		error_free(backlog_pop(&lane->runs));
		return error;
	}
	lane->window.count += stored.size - sizeof(*header);
	memcpy(header, lane->window.items + lane->window.count, sizeof(*header));
	return backlog_pop(&lane->runs);
}

static struct error *open_chunk(struct lane *lane)
{
	struct held run = *backlog_first(&lane->runs);

	lane->window.count = lane->next_cut = 0;
	lane->window_offset = lane->position = 0;
	lane->dating.restarted = lane->chunk_is_open = true;
	lane->dating.adrift = false;
	scanner_start_chunk(&lane->scanner);
	TRY(load_run(lane, &lane->chunk));
	lane->chunk.after = run.after;
	lane->rank = run.serial;
	if (lane->clock->timebase.dates_sideband)
		lane->dating.time = lane->dating.witnessed = run.after;
	else if (!clock_uses_timestamps(lane->clock))
		lane->dating.time = run.time;
	return NULL;
}

/* How far the scanner is ahead of the pieces. */
static size_t scanned_size(const struct lane *lane)
{
	return (uint32_t)(lane->scanner.scanned - lane->position);
}

static const struct cut *next_cut(const struct lane *lane)
{
	return lane->next_cut < lane->scanner.cuts.count ? &lane->scanner.cuts.items[lane->next_cut]
							 : NULL;
}

/* Whether no byte that is still to be scanned can change the next piece. */
static bool is_certain(const struct lane *lane)
{
	const struct cut *cut = next_cut(lane);

	return (cut && cut->ahead != UNDATED) || scanned_size(lane) >= LOOK_AHEAD;
}

/* Scans until a piece is certain, or to the end of the chunk. */
static struct error *look_ahead(struct lane *lane)
{
	while (!is_certain(lane)) {
		size_t unscanned = uncut_size(lane) - scanned_size(lane);
		const uint8_t *end = lane->window.items + lane->window.count;
		struct run header;

		vec_remove(&lane->scanner.cuts, 0, lane->next_cut);
		lane->next_cut = 0;
		if (scanner_scan(&lane->scanner, (struct bytes){ end - unscanned, unscanned }))
			continue;
		if (!chunk_has_more(lane))
			break;
		TRY(load_run(lane, &header));
	}
	return NULL;
}

/* Returns UNTIL_CHUNK_ENDS for a timestamp that says nothing: 0 stands for an unknown time. */
static inline uint64_t time_of(struct lane *lane, uint64_t timestamp, uint64_t earliest)
{
	struct clock *clock = lane->clock;
	const struct run *chunk = &lane->chunk;

	if (unlikely(!timestamp))
		return UNTIL_CHUNK_ENDS;

	uint64_t time = unlikely(lane->wraps) ? clock_unwrap(clock, timestamp) : timestamp;

	if (clock->timebase.timebase == TIMEBASE_PERF)
		time = clock_convert(&clock->conversion, time);
	if (!clock->timebase.dates_sideband)
		return time;
	if (likely(time >= earliest && time <= chunk->before))
		return time;

	/* The AUX records are the better witness against one that is stuck or damaged. */
	uint64_t error = time > chunk->before ? time - chunk->before
					      : subtract_saturating(chunk->after, time);

	return error > CLOCK_SKEW ? UNTIL_CHUNK_ENDS : MIN(MAX(time, earliest), chunk->before);
}

/* The source's last time is stale: the next one is nearer the truth. */
static void date_restart(struct lane *lane, struct dated_piece *piece, bool has_stamp)
{
	struct dating *dating = &lane->dating;

	if (piece->until != UNTIL_CHUNK_ENDS) {
		dating->time = piece->until;
	} else if (lane->clock->timebase.dates_sideband) {
		dating->time = lane->chunk.before;
		dating->adrift |= has_stamp || piece->size == PIECE_MAX_SIZE;
	} else {
		piece->stale = clock_uses_timestamps(lane->clock);
	}
}

static bool can_hold_flow(const struct dated_piece *piece)
{
	return (piece->size & PIECE_MAX_SIZE) > (piece->first ? LONGEST_PREAMBLE : 0);
}

/* `has_stamp` says that the cut's timestamp is within reach. */
static void date_piece(struct lane *lane, struct dated_piece *piece, const struct cut *cut,
		       bool has_stamp)
{
	struct dating *dating = &lane->dating;

	piece->until = has_stamp && !dating->adrift ? time_of(lane, cut->timestamp, dating->time)
						    : UNTIL_CHUNK_ENDS;

	bool ends_in_stamp = piece->until != UNTIL_CHUNK_ENDS && cut->kind == CUT_TIME;

	if (dating->restarted)
		date_restart(lane, piece, has_stamp);
	piece->time = piece->from = dating->time;
	if (dating->restarted && !ends_in_stamp && lane->clock->timebase.dates_sideband &&
	    can_hold_flow(piece))
		piece->from = dating->witnessed;
	if (ends_in_stamp) {
		dating->restarted = false;
		dating->time = dating->witnessed = piece->until;
	} else if (cut && cut->kind != CUT_TIME) {
		dating->restarted = true;
	}
}

static void cut_piece(struct lane *lane, bool first)
{
	const struct cut *cut = next_cut(lane);
	size_t reach = MIN(uncut_size(lane), PIECE_MAX_SIZE);
	size_t size = cut ? (uint32_t)(cut->at - lane->position) : SIZE_MAX;

	if (size > reach) {
		size = reach;
		cut = NULL;
	}

	uint32_t at = (uint32_t)(lane->position - lane->window_offset);

	lane->position += size;
	lane->next_cut += cut != NULL;
	lane->chunk_is_open = uncut_size(lane) || chunk_has_more(lane);

	bool pauses = cut && cut->kind == CUT_PAUSE && lane->commits_at_once;
	struct dated_piece piece = { .at = at,
				     .size = (uint16_t)(size | (pauses ? PIECE_PAUSES : 0)),
				     .first = first,
				     .last = !lane->chunk_is_open };

	date_piece(lane, &piece, cut, cut && size + cut->ahead <= reach);
	vec_push(&lane->pieces, piece);
}

/* Does what cut_piece() would for pieces that run from one good timestamp to the next. */
static void cut_plain_pieces(struct lane *lane)
{
	const struct cut *cut = next_cut(lane);

	if (!cut || lane->dating.restarted)
		return;

	const struct cut *end = vec_last(&lane->scanner.cuts); /* which may end the chunk */
	struct dated_piece *piece = vec_reserve(&lane->pieces, (size_t)(end - cut));
	uint64_t position = lane->position, time = lane->dating.time;

	for (; cut < end && cut->kind == CUT_TIME && cut->at != end->at; cut++) {
		uint32_t size = (uint32_t)(cut->at - position);
		uint64_t until = time_of(lane, cut->timestamp, time);

		if (size > PIECE_MAX_SIZE || until == UNTIL_CHUNK_ENDS)
			break;
		*piece++ = (struct dated_piece){ .from = time,
						 .time = time,
						 .until = until,
						 .at = (uint32_t)(position - lane->window_offset),
						 .size = (uint16_t)size };
		position += size;
		time = until;
	}
	lane->pieces.count = (size_t)(piece - lane->pieces.items);
	lane->next_cut = (size_t)(cut - lane->scanner.cuts.items);
	lane->position = position;
	lane->dating.time = lane->dating.witnessed = time;
}

struct error *lane_refill(struct lane *lane)
{
	bool first = !lane->chunk_is_open;

	if (first && !backlog_first(&lane->runs))
		return NULL;

	struct error *error = (first ? open_chunk(lane) : NULL) ?: look_ahead(lane);

	lane->taken = lane->position - lane->window_offset;
	if (error)
		return error;
	lane->pieces.count = 0;
	cut_piece(lane, first);
	if (lane->chunk_is_open)
		cut_plain_pieces(lane);
	lane->piece = lane->pieces.items;
	lane->end = lane->piece + lane->pieces.count;
	return NULL;
}

struct bytes lane_take_passed(struct lane *lane)
{
	size_t start = lane->taken;

	lane->taken = lane_has_piece(lane) ? lane->piece->at : lane->position - lane->window_offset;
	return (struct bytes){ lane->window.items + start, lane->taken - start };
}
