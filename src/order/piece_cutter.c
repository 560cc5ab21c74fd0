#include "order/piece_cutter.h"

/* A piece is cut only when nothing can change it any more, however the bytes arrived. */
#define LOOK_AHEAD (PIECE_MAX_SIZE + TIMESTAMP_REACH + 4 * KIB)

/* A sync and a trace info packet; with an address, a context and an atom they would be longer. */
#define LONGEST_PREAMBLE 20

#define UNTIL_CHUNK_ENDS UINT64_MAX

void piece_cutter_init(struct piece_cutter *cutter, const struct source_record *source,
		       struct clock *clock)
{
	*cutter = (struct piece_cutter){ .clock = clock, .commits_at_once = !source->idr8 };
	timestamp_scan_init(&cutter->scan, source);
}

void piece_cutter_free(struct piece_cutter *cutter)
{
	timestamp_scan_free(&cutter->scan);
}

void piece_batch_free(struct piece_batch *batch)
{
	vec_free(&batch->window);
	vec_free(&batch->runs);
	vec_free(&batch->pieces);
	vec_free(&batch->groups);
}

static uint32_t window_position(const struct piece_cutter *cutter)
{
	return (uint32_t)(cutter->position - cutter->group.window_offset);
}

static size_t uncut_size(const struct piece_cutter *cutter)
{
	return cutter->loaded - window_position(cutter);
}

void piece_cutter_begin(struct piece_cutter *cutter, struct piece_batch *batch)
{
	batch->window.count = batch->runs.count = batch->pieces.count = batch->groups.count = 0;
	vec_reserve(&batch->window, 0);
	vec_append(&batch->window, cutter->batch->window.items + window_position(cutter),
		   uncut_size(cutter));
	cutter->batch = batch;
	cutter->next_run = cutter->group.first = 0;
	cutter->loaded = batch->window.count;
	cutter->group.window_offset = cutter->position;
}

static const struct loaded_run *next_run(const struct piece_cutter *cutter)
{
	const struct piece_batch *batch = cutter->batch;

	return cutter->next_run < batch->runs.count ? &batch->runs.items[cutter->next_run] : NULL;
}

static bool chunk_has_more(const struct piece_cutter *cutter)
{
	return next_run(cutter) ? !next_run(cutter)->opens : !cutter->batch->closes;
}

static void reach_run(struct piece_cutter *cutter, const struct loaded_run *run)
{
	if (run->opens || !clock_uses_timestamps(cutter->clock))
		cutter->group.rank = run->queued.serial;
	cutter->loaded = run->end;
	cutter->next_run++;
}

static void open_chunk(struct piece_cutter *cutter, const struct loaded_run *run)
{
	cutter->position = cutter->next_cut = 0;
	cutter->group.window_offset = -(uint64_t)cutter->loaded;
	cutter->restarted = cutter->chunk_is_open = true;
	cutter->undated = cutter->chunk_has_piece = cutter->chunk_is_scanned = false;
	timestamp_scan_start_chunk(&cutter->scan);
	reach_run(cutter, run);
	cutter->group.chunk = run->header;
	cutter->group.chunk.after = run->queued.after;
	if (cutter->clock->timebase.dates_sideband)
		cutter->time = cutter->last_stamp = run->queued.after;
	else if (!clock_uses_timestamps(cutter->clock))
		cutter->time = run->queued.time;
}

/* How far the scan is ahead of the pieces. */
static size_t scanned_size(const struct piece_cutter *cutter)
{
	return (uint32_t)(cutter->scan.scanned - cutter->position);
}

static struct bytes unscanned_bytes(const struct piece_cutter *cutter)
{
	size_t size = uncut_size(cutter) - scanned_size(cutter);

	return (struct bytes){ cutter->batch->window.items + cutter->loaded - size, size };
}

static void drop_used_cuts(struct piece_cutter *cutter)
{
	vec_remove(&cutter->scan.cuts, 0, cutter->next_cut);
	cutter->next_cut = 0;
}

static struct cut *next_cut(const struct piece_cutter *cutter)
{
	return cutter->next_cut < cutter->scan.cuts.count
		       ? &cutter->scan.cuts.items[cutter->next_cut]
		       : NULL;
}

/* Returns UNTIL_CHUNK_ENDS for a timestamp to be ignored. One of 0 stands for an unknown time. */
static inline uint64_t time_of(struct piece_cutter *cutter, uint64_t timestamp, uint64_t earliest)
{
	struct clock *clock = cutter->clock;
	const struct run *chunk = &cutter->group.chunk;

	if (unlikely(!timestamp))
		return UNTIL_CHUNK_ENDS;

	uint64_t count = unlikely(cutter->scan.wraps) ? clock_unwrap(clock, timestamp) : timestamp;
	uint64_t time = clock_time(clock, count, &cutter->line);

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
static bool needs_later_timestamp(struct piece_cutter *cutter, const struct cut *cut)
{
	return cutter->restarted && !cutter->undated && cutter->clock->timebase.dates_sideband &&
	       cut->ahead != UNDATED &&
	       time_of(cutter, cut->timestamp, cutter->time) == UNTIL_CHUNK_ENDS;
}

/* The offset, from `position`, before which no cut can change. */
static size_t final_size(const struct piece_cutter *cutter)
{
	int32_t confirmed = (int32_t)(cutter->scan.confirmed - (uint32_t)cutter->position);

	if (cutter->chunk_is_scanned)
		return uncut_size(cutter);
	return MAX((size_t)MAX(confirmed, 0),
		   subtract_saturating(scanned_size(cutter), LOOK_AHEAD - PIECE_MAX_SIZE - 1));
}

/* Whether no byte that is still to be scanned can change the next piece. */
static bool is_certain(struct piece_cutter *cutter)
{
	const struct cut *cut = next_cut(cutter);

	if (!clock_uses_timestamps(cutter->clock))
		return uncut_size(cutter);
	if (cutter->chunk_is_scanned || scanned_size(cutter) >= LOOK_AHEAD)
		return true;
	return cut && (uint32_t)(cut->at - cutter->position) < final_size(cutter) &&
	       !needs_later_timestamp(cutter, cut);
}

/*
 * Scans until a piece is certain, or returns false if the batch ends first. Without timestamps each
 * run is cut alone, to keep its place.
 */
static bool look_ahead(struct piece_cutter *cutter)
{
	if (!cutter->chunk_is_open && !next_run(cutter))
		return false;
	if (!cutter->chunk_is_open)
		open_chunk(cutter, next_run(cutter));
	while (!is_certain(cutter)) {
		const struct loaded_run *next = next_run(cutter);

		drop_used_cuts(cutter);
		if (clock_uses_timestamps(cutter->clock) &&
		    timestamp_scan_feed(&cutter->scan, unscanned_bytes(cutter)))
			continue;
		if (!chunk_has_more(cutter)) {
			timestamp_scan_end_chunk(&cutter->scan, next ? next->queued.first_count
								     : cutter->batch->next_count);
			cutter->chunk_is_scanned = true;
			break;
		}
		if (!next)
			return false;
		reach_run(cutter, next);
	}
	return true;
}

/* One bad timestamp must not leave the rest of a chunk undated, if a good one is within reach. */
static void skip_bad_timestamps(struct piece_cutter *cutter, struct cut *first)
{
	for (const struct cut *cut = first; cut <= vec_last(&cutter->scan.cuts); cut++) {
		if ((uint32_t)(cut->at - cutter->position) > PIECE_MAX_SIZE)
			return;
		if (cut->kind == CUT_TIME &&
		    time_of(cutter, cut->timestamp, cutter->time) != UNTIL_CHUNK_ENDS) {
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
static void date_piece(struct piece_cutter *cutter, struct dated_piece *piece, size_t size,
		       const struct cut *cut, bool has_stamp)
{
	bool bounded = cutter->clock->timebase.dates_sideband;
	uint64_t until = has_stamp && !cutter->undated
				 ? time_of(cutter, cut->timestamp, cutter->time)
				 : UNTIL_CHUNK_ENDS;
	bool ends_in_stamp = until != UNTIL_CHUNK_ENDS && cut->kind == CUT_TIME;
	bool can_hold_flow = size > (piece->place & DATED_FIRST ? LONGEST_PREAMBLE : 0);

	/*
	 * After a restart, a piece ran shortly before the next timestamp, however old the last is.
	 */
	if (cutter->restarted && until != UNTIL_CHUNK_ENDS) {
		cutter->time = until;
	} else if (cutter->restarted && bounded) {
		cutter->time = cutter->group.chunk.before;
		cutter->undated |= has_stamp || size == PIECE_MAX_SIZE;
	} else if (cutter->restarted && clock_uses_timestamps(cutter->clock)) {
		piece->place |= DATED_STALE;
	}
	cutter->group.until = until;
	piece->time = cutter->time;
	piece->span = span_between(piece->time, until);
	if (cutter->restarted && !ends_in_stamp && bounded && can_hold_flow &&
	    cutter->last_stamp < piece->time)
		piece->span =
			PIECE_BORROWED | (uint32_t)MIN(piece->time - cutter->last_stamp, MAX_SPAN);
	if (ends_in_stamp) {
		cutter->restarted = false;
		cutter->time = cutter->last_stamp = until;
	} else if (cut && cut->kind != CUT_TIME) {
		cutter->restarted = true;
	}
}

static void cut_piece(struct piece_cutter *cutter)
{
	struct cut *cut = next_cut(cutter);
	size_t reach = MIN(uncut_size(cutter), PIECE_MAX_SIZE);
	size_t size = cut ? (uint32_t)(cut->at - cutter->position) : SIZE_MAX;
	struct dated_piece piece = { .place = window_position(cutter) };

	if (!cutter->chunk_has_piece)
		piece.place |= DATED_FIRST;
	cutter->chunk_has_piece = true;
	if (size > reach) {
		size = reach;
		cut = NULL;
	}
	if (cut && needs_later_timestamp(cutter, cut))
		skip_bad_timestamps(cutter, cut);
	cutter->position += size;
	cutter->next_cut += cut != NULL;
	cutter->chunk_is_open = uncut_size(cutter) || chunk_has_more(cutter);
	if (!cutter->chunk_is_open)
		piece.place |= DATED_LAST;
	if (cut && cut->kind == CUT_PAUSE && cutter->commits_at_once)
		piece.place |= DATED_PAUSES;
	date_piece(cutter, &piece, size, cut, cut && size + cut->ahead <= reach);
	vec_push(&cutter->batch->pieces, piece);
}

/* The fast form of cut_piece(), for pieces that run from one good timestamp to the next. */
static void cut_plain_pieces(struct piece_cutter *cutter)
{
	const struct cut *cut = next_cut(cutter);

	if (!cut || cutter->restarted)
		return;

	const struct cut *end = vec_last(&cutter->scan.cuts) + 1;
	struct dated_piece *piece = vec_reserve(&cutter->batch->pieces, (size_t)(end - cut));
	uint32_t origin = (uint32_t)cutter->group.window_offset, place = window_position(cutter);
	size_t limit = place + final_size(cutter);
	uint64_t time = cutter->time;

	/* The usual case of time_of(), with copies that the compiler can keep in registers. */
	const struct clock_record conversion = cutter->clock->conversion;
	const bool converts = clock_converts(cutter->clock) && !cutter->scan.wraps;
	const uint64_t before = cutter->group.chunk.before;

	for (; cut < end && cut->kind == CUT_TIME && cut->at - origin < limit; cut++) {
		uint64_t until = converts ? timestamp_convert(&conversion, cut->timestamp) : 0;

		if (!converts || unlikely(until < time || until > before || !cut->timestamp))
			until = time_of(cutter, cut->timestamp, time);

		if (cut->at - origin - place > PIECE_MAX_SIZE || until - time > MAX_SPAN ||
		    until == UNTIL_CHUNK_ENDS)
			break;
		*piece++ = (struct dated_piece){ time, (uint32_t)(until - time), place };
		place = cut->at - origin;
		time = until;
	}
	cutter->batch->pieces.count = (size_t)(piece - cutter->batch->pieces.items);
	cutter->next_cut = (size_t)(cut - cutter->scan.cuts.items);
	cutter->position = cutter->group.window_offset + place;
	cutter->time = cutter->last_stamp = time;
}

static void end_group(struct piece_cutter *cutter)
{
	struct piece_batch *batch = cutter->batch;
	struct piece_group *group = &cutter->group;

	if (group->first == batch->pieces.count)
		return;
	group->end = batch->pieces.count;
	group->later = cutter->chunk_is_open ? cutter->last_stamp : group->chunk.before;
	vec_push(&batch->groups, *group);
	vec_push(&batch->pieces, (struct dated_piece){ .place = window_position(cutter) });
	group->first = batch->pieces.count;
}

void piece_cutter_cut(struct piece_cutter *cutter)
{
	while (look_ahead(cutter)) {
		cut_piece(cutter);

		/* Only a group's last piece can have an end that is too far off for its span. */
		bool ends_far_off = vec_last(&cutter->batch->pieces)->span == PIECE_OPEN &&
				    cutter->group.until != UNTIL_CHUNK_ENDS;

		if (!cutter->chunk_is_open || !uncut_size(cutter) || ends_far_off)
			end_group(cutter);
		else
			cut_plain_pieces(cutter);
	}
	end_group(cutter);
}
