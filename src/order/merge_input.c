#include "order/merge_input.h"

/* A piece is cut only when nothing can change it any more, however the bytes arrived. */
#define LOOK_AHEAD (PIECE_MAX_SIZE + TIMESTAMP_REACH + 4 * KIB)

/* A sync and a trace info packet; with an address, a context and an atom they would be longer. */
#define LONGEST_PREAMBLE 20

#define UNTIL_CHUNK_ENDS UINT64_MAX

/* Fewer bytes are not worth waking a thread for, and more cuts would take too much memory. */
#define LEAST_SCAN_AHEAD (16 * KIB)
#define MOST_CUTS_AHEAD 8192

struct merge_input *merge_input_new(const struct source_record *source, struct spill *spill,
				    struct clock *clock, struct pool *pool)
{
	struct merge_input *input = xcalloc(1, sizeof(*input));

	input->runs.spill = spill;
	input->clock = clock;
	input->commits_at_once = !source->idr8;
	timestamp_scan_init(&input->scan, source);

	/* OpenCSD, which scans the older protocols, stays on one thread. */
	if (source_is_etm4(source) && source_has_timestamps(source) && clock_uses_timestamps(clock))
		input->pool = pool;
	return input;
}

void merge_input_free(struct merge_input *input)
{
	if (input->pool)
		pool_finish(input->pool, &input->scan_job);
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

	if (!clock_uses_timestamps(input->clock))
		input->rank = spill_fifo_first(&input->runs)->serial;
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
	input->undated = input->chunk_is_scanned = false;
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

static struct bytes unscanned_bytes(const struct merge_input *input)
{
	size_t size = uncut_size(input) - scanned_size(input);

	return (struct bytes){ input->window.items + input->window.count - size, size };
}

static void drop_used_cuts(struct merge_input *input)
{
	vec_remove(&input->scan.cuts, 0, input->next_cut);
	input->next_cut = 0;
}

static struct cut *next_cut(const struct merge_input *input)
{
	return input->next_cut < input->scan.cuts.count ? &input->scan.cuts.items[input->next_cut]
							: NULL;
}

/* Returns UNTIL_CHUNK_ENDS for a timestamp to be ignored. One of 0 stands for an unknown time. */
static inline uint64_t time_of(struct merge_input *input, uint64_t timestamp, uint64_t earliest)
{
	struct clock *clock = input->clock;
	const struct run *chunk = &input->chunk;

	if (unlikely(!timestamp))
		return UNTIL_CHUNK_ENDS;

	uint64_t count = unlikely(input->scan.wraps) ? clock_unwrap(clock, timestamp) : timestamp;
	uint64_t time = clock_time(clock, count, &input->line);

	if (!clock->timebase.dates_sideband)
		return time;
	if (likely(time >= earliest && time <= chunk->before))
		return time;

	/* A timestamp far outside its chunk's AUX records is stuck or damaged, so ignore it. */
	uint64_t error = time > chunk->before ? time - chunk->before
					      : subtract_saturating(chunk->after, time);

	return error > CLOCK_SKEW ? UNTIL_CHUNK_ENDS : MIN(MAX(time, earliest), chunk->before);
}

/* Whether the piece that ends at this cut follows a restart, and would get no time from it. */
static bool needs_later_timestamp(struct merge_input *input, const struct cut *cut)
{
	return input->restarted && !input->undated && input->clock->timebase.dates_sideband &&
	       cut->ahead != UNDATED &&
	       time_of(input, cut->timestamp, input->time) == UNTIL_CHUNK_ENDS;
}

/* The offset, from `position`, before which no cut can change. */
static size_t final_size(const struct merge_input *input)
{
	int32_t confirmed = (int32_t)(input->scan.confirmed - (uint32_t)input->position);

	if (input->chunk_is_scanned)
		return uncut_size(input);
	return MAX((size_t)MAX(confirmed, 0),
		   subtract_saturating(scanned_size(input), LOOK_AHEAD - PIECE_MAX_SIZE - 1));
}

/* Whether no byte that is still to be scanned can change the next piece. */
static bool is_certain(struct merge_input *input)
{
	const struct cut *cut = next_cut(input);

	if (!clock_uses_timestamps(input->clock))
		return uncut_size(input);
	if (input->chunk_is_scanned || scanned_size(input) >= LOOK_AHEAD)
		return true;
	return cut && (uint32_t)(cut->at - input->position) < final_size(input) &&
	       !needs_later_timestamp(input, cut);
}

/* Scans until a piece is certain. Without timestamps each run is cut alone, to keep its place. */
static struct error *look_ahead(struct merge_input *input)
{
	while (!is_certain(input)) {
		const struct queued *next = spill_fifo_first(&input->runs);
		struct run header;

		drop_used_cuts(input);
		if (clock_uses_timestamps(input->clock) &&
		    timestamp_scan_feed(&input->scan, unscanned_bytes(input)))
			continue;
		if (!chunk_has_more(input)) {
			timestamp_scan_end_chunk(&input->scan, next ? next->first_count : 0);
			input->chunk_is_scanned = true;
			break;
		}
		TRY(load_run(input, &header));
	}
	return NULL;
}

/* The window cannot change while pieces lie in it, so the scan's next bytes go in first. */
static struct error *load_ahead(struct merge_input *input)
{
	struct run header;

	if (!input->pool || !chunk_has_more(input) ||
	    unscanned_bytes(input).size >= LEAST_SCAN_AHEAD)
		return NULL;
	return load_run(input, &header);
}

static void scan_ahead(void *self, UNUSED size_t job, UNUSED unsigned worker)
{
	struct merge_input *input = self;

	while (input->scan.cuts.count < MOST_CUTS_AHEAD &&
	       timestamp_scan_feed(&input->scan, unscanned_bytes(input)))
		continue;
}

/* The job runs even in a pool of one thread, so that the pieces do not depend on its size. */
static void start_scan_ahead(struct merge_input *input)
{
	if (!input->pool || input->chunk_is_scanned ||
	    unscanned_bytes(input).size < LEAST_SCAN_AHEAD)
		return;
	drop_used_cuts(input);
	input->scan_job = (struct pool_jobs){ scan_ahead, input, .count = 1 };
	pool_start(input->pool, &input->scan_job, 1);
}

/* One bad timestamp must not leave the rest of a chunk undated, if a good one is within reach. */
static void skip_bad_timestamps(struct merge_input *input, struct cut *first)
{
	for (const struct cut *cut = first; cut <= vec_last(&input->scan.cuts); cut++) {
		if ((uint32_t)(cut->at - input->position) > PIECE_MAX_SIZE)
			return;
		if (cut->kind == CUT_TIME &&
		    time_of(input, cut->timestamp, input->time) != UNTIL_CHUNK_ENDS) {
			cuts_skip_to(first, cut);
			return;
		}
	}
}

static uint32_t span_between(uint64_t time, uint64_t until)
{
	uint64_t span = subtract_saturating(until, time);

	return until == UNTIL_CHUNK_ENDS || span > MAX_SPAN ? PIECE_OPEN : (uint32_t)span;
}

/* `has_stamp` says that the cut's timestamp comes within the longest piece's bytes. */
static void date_piece(struct merge_input *input, struct dated_piece *piece, size_t size,
		       const struct cut *cut, bool has_stamp)
{
	bool bounded = input->clock->timebase.dates_sideband;
	uint64_t until = has_stamp && !input->undated ? time_of(input, cut->timestamp, input->time)
						      : UNTIL_CHUNK_ENDS;
	bool ends_in_stamp = until != UNTIL_CHUNK_ENDS && cut->kind == CUT_TIME;
	bool can_hold_flow = size > (piece->place & DATED_FIRST ? LONGEST_PREAMBLE : 0);

	/*
	 * After a restart, a piece ran shortly before the next timestamp, however old the last is.
	 */
	if (input->restarted && until != UNTIL_CHUNK_ENDS) {
		input->time = until;
	} else if (input->restarted && bounded) {
		input->time = input->chunk.before;
		input->undated |= has_stamp || size == PIECE_MAX_SIZE;
	} else if (input->restarted && clock_uses_timestamps(input->clock)) {
		piece->place |= DATED_STALE;
	}
	input->until = until;
	piece->time = input->time;
	piece->span = span_between(piece->time, until);
	if (input->restarted && !ends_in_stamp && bounded && can_hold_flow &&
	    input->last_stamp < piece->time)
		piece->span =
			PIECE_BORROWED | (uint32_t)MIN(piece->time - input->last_stamp, MAX_SPAN);
	if (ends_in_stamp) {
		input->restarted = false;
		input->time = input->last_stamp = until;
	} else if (cut && cut->kind != CUT_TIME) {
		input->restarted = true;
	}
}

static uint32_t window_position(const struct merge_input *input)
{
	return (uint32_t)(input->position - input->window_offset);
}

static void cut_piece(struct merge_input *input, uint32_t flags)
{
	struct cut *cut = next_cut(input);
	size_t reach = MIN(uncut_size(input), PIECE_MAX_SIZE);
	size_t size = cut ? (uint32_t)(cut->at - input->position) : SIZE_MAX;
	struct dated_piece piece = { .place = window_position(input) | flags };

	if (size > reach) {
		size = reach;
		cut = NULL;
	}
	if (cut && needs_later_timestamp(input, cut))
		skip_bad_timestamps(input, cut);
	input->position += size;
	input->next_cut += cut != NULL;
	input->chunk_is_open = uncut_size(input) || chunk_has_more(input);
	if (!input->chunk_is_open)
		piece.place |= DATED_LAST;
	if (cut && cut->kind == CUT_PAUSE && input->commits_at_once)
		piece.place |= DATED_PAUSES;
	date_piece(input, &piece, size, cut, cut && size + cut->ahead <= reach);
	vec_push(&input->pieces, piece);
}

/* The fast form of cut_piece(), for pieces that run from one good timestamp to the next. */
static void cut_plain_pieces(struct merge_input *input)
{
	const struct cut *cut = next_cut(input);

	if (!cut || input->restarted)
		return;

	const struct cut *end = vec_last(&input->scan.cuts) + 1;
	struct dated_piece *piece = vec_reserve(&input->pieces, (size_t)(end - cut));
	uint32_t origin = (uint32_t)input->window_offset, place = window_position(input);
	size_t limit = place + final_size(input);
	uint64_t time = input->time;

	/* The usual case of time_of(), with copies that the compiler can keep in registers. */
	const struct clock_record conversion = input->clock->conversion;
	const bool converts = clock_converts(input->clock) && !input->scan.wraps;
	const uint64_t before = input->chunk.before;

	for (; cut < end && cut->kind == CUT_TIME && cut->at - origin < limit; cut++) {
		uint64_t until = converts ? timestamp_convert(&conversion, cut->timestamp) : 0;

		if (!converts || unlikely(until < time || until > before || !cut->timestamp))
			until = time_of(input, cut->timestamp, time);

		if (cut->at - origin - place > PIECE_MAX_SIZE || until - time > MAX_SPAN ||
		    until == UNTIL_CHUNK_ENDS)
			break;
		*piece++ = (struct dated_piece){ time, (uint32_t)(until - time), place };
		place = cut->at - origin;
		time = until;
	}
	input->pieces.count = (size_t)(piece - input->pieces.items);
	input->next_cut = (size_t)(cut - input->scan.cuts.items);
	input->position = input->window_offset + place;
	input->time = input->last_stamp = time;
}

struct error *merge_input_refill(struct merge_input *input)
{
	bool first = !input->chunk_is_open;

	if (first && !spill_fifo_first(&input->runs))
		return NULL;
	if (input->pool)
		pool_finish(input->pool, &input->scan_job);

	struct error *error = (first ? open_chunk(input) : NULL) ?: look_ahead(input) ?: load_ahead(input);

	input->taken = window_position(input);
	input->piece = input->end = NULL;
	if (error)
		return error;
	input->pieces.count = 0;
	do {
		cut_piece(input, first ? DATED_FIRST : 0);
		first = false;

		/* Only the last piece can have an end that is too far off for its span. */
		if (!input->chunk_is_open || (vec_last(&input->pieces)->span == PIECE_OPEN &&
					      input->until != UNTIL_CHUNK_ENDS))
			break;
		cut_plain_pieces(input);
	} while (is_certain(input));
	vec_push(&input->pieces, (struct dated_piece){ .place = window_position(input) });
	input->piece = input->pieces.items;
	input->end = vec_last(&input->pieces);
	start_scan_ahead(input);
	return NULL;
}

struct bytes merge_input_take_passed(struct merge_input *input)
{
	size_t start = input->taken;

	input->taken = merge_input_has_piece(input) ? input->piece->place & DATED_OFFSET
						    : window_position(input);
	return (struct bytes){ input->window.items + start, input->taken - start };
}

uint64_t merge_input_earliest(const struct merge_input *input)
{
	uint64_t earliest = input->chunk_is_open ? input->last_stamp : input->chunk.before;

	for (const struct dated_piece *piece = input->piece; piece < input->end; piece++)
		earliest = MIN(earliest, piece->time - piece_borrowed(piece->span));
	return earliest;
}
