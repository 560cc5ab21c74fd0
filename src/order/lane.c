#include "order/lane.h"

/* A piece is cut only when all its packets are in sight, however the bytes arrived. */
#define LOOK_AHEAD (PIECE_MAX_SIZE + 4 * KIB)

#define TRCIDR0_48_BIT_TIMESTAMPS 6
#define ETMCCER_64_BIT_TIMESTAMPS (1u << 29)

struct lane *lane_new(const struct source_record *source, struct store *store, struct clock *clock)
{
	struct lane *lane = xcalloc(1, sizeof(*lane));

	lane->store = store;
	lane->clock = clock;
	lane->wraps = source_is_etm4(source)
			      ? (source->idr0 >> 24 & 0x1f) == TRCIDR0_48_BIT_TIMESTAMPS
			      : !(source->etmccer & ETMCCER_64_BIT_TIMESTAMPS);
	lane->commits_at_once = !source->idr8;
	lane->piece.last = true;
	scanner_init(&lane->scanner, source);
	return lane;
}

void lane_free(struct lane *lane)
{
	for (size_t i = lane->next_run; i < lane->runs.count; i++)
		store_drop(lane->store, lane->runs.items[i].stored);
	vec_free(&lane->runs);
	vec_free(&lane->window);
	scanner_free(&lane->scanner);
	free(lane);
}

void lane_add(struct lane *lane, struct waiting_run run)
{
	if (lane->next_run > lane->runs.count / 2) {
		vec_remove(&lane->runs, 0, lane->next_run);
		lane->next_run = 0;
	}
	vec_push(&lane->runs, run);
}

static bool chunk_has_more(const struct lane *lane)
{
	return lane->next_run < lane->runs.count &&
	       lane->runs.items[lane->next_run].chunk == lane->chunk.chunk;
}

static size_t bytes_in_sight(const struct lane *lane)
{
	return lane->window_offset + lane->window.count - lane->position;
}

/* Moves the next run into the window and scans it. */
static struct error *load_run(struct lane *lane, bool opens_chunk)
{
	struct waiting_run waiting = lane->runs.items[lane->next_run++];
	struct bytes stored;

	TRY(store_take(lane->store, waiting.stored, &stored));
	if (opens_chunk) {
		memcpy(&lane->chunk, stored.data, sizeof(lane->chunk));
		lane->chunk.after = waiting.after;
	}
	vec_remove(&lane->window, 0, lane->position - lane->window_offset);
	vec_remove(&lane->scanner.cuts, 0, lane->next_cut);
	lane->window_offset = lane->position;
	lane->next_cut = 0;
	vec_reserve(&lane->window, stored.size + LANE_SLACK);
	vec_append(&lane->window, stored.data + sizeof(struct run),
		   stored.size - sizeof(struct run));
	scanner_scan(&lane->scanner, (struct bytes){ lane->window.items, lane->window.count },
		     (uint32_t)lane->window_offset);
	return NULL;
}

static struct error *open_chunk(struct lane *lane)
{
	lane->window.count = lane->next_cut = 0;
	lane->window_offset = lane->position = 0;
	lane->restarted = true;
	scanner_start_chunk(&lane->scanner);
	TRY(load_run(lane, true));
	if (lane->clock->timebase.dates_sideband)
		lane->time = lane->chunk.after;
	else if (!clock_uses_timestamps(lane->clock))
		lane->time = lane->chunk.before;
	return NULL;
}

static inline uint64_t time_of(struct lane *lane, uint64_t timestamp)
{
	struct clock *clock = lane->clock;
	uint64_t time = unlikely(lane->wraps) ? clock_unwrap(clock, timestamp) : timestamp;

	if (clock->timebase.timebase == TIMEBASE_PERF)
		time = clock_convert(&clock->conversion, time);

	/* The AUX records are the better witness against a timestamp that is zero or damaged. */
	if (clock->timebase.dates_sideband)
		time = MIN(MAX(time, lane->time), lane->chunk.before);
	return time;
}

static inline void cut_piece(struct lane *lane, bool first)
{
	struct dated_piece *piece = &lane->piece;
	const struct cut *cut = lane->next_cut < lane->scanner.cuts.count
					? &lane->scanner.cuts.items[lane->next_cut]
					: NULL;
	size_t reach = MIN(bytes_in_sight(lane), PIECE_MAX_SIZE);
	size_t size = cut ? (uint32_t)(cut->at - lane->position) : SIZE_MAX;
	bool ends_at_cut = size <= reach, dated = ends_at_cut && size + cut->ahead <= reach;

	*piece = (struct dated_piece){
		.bytes = lane->window.items + (lane->position - lane->window_offset),
		.size = (uint32_t)MIN(size, reach),
		.offset = lane->position,
		.time = lane->time,
		.until = dated ? time_of(lane, cut->timestamp) : UINT64_MAX,
		.first = first,
		.pauses = ends_at_cut && cut->kind == CUT_PAUSE && lane->commits_at_once,
	};
	lane->position += piece->size;
	lane->next_cut += ends_at_cut;
	piece->last = !bytes_in_sight(lane) && !chunk_has_more(lane);

	/* After a restart the source's last time is stale: the next one is nearer the truth. */
	if (lane->restarted && dated)
		piece->time = piece->until;
	else if (lane->restarted && piece->last && lane->clock->timebase.dates_sideband)
		piece->time = lane->chunk.before;
	lane->time = dated && cut->kind == CUT_TIME ? piece->until : piece->time;
	if (ends_at_cut)
		lane->restarted = cut->kind != CUT_TIME;
}

struct error *lane_advance(struct lane *lane)
{
	bool first = lane->piece.last;

	lane->has_piece = false;
	if (unlikely(first)) {
		if (lane->next_run == lane->runs.count)
			return NULL;
		TRY(open_chunk(lane));
	}
	while (unlikely(bytes_in_sight(lane) < LOOK_AHEAD) && chunk_has_more(lane))
		TRY(load_run(lane, false));
	cut_piece(lane, first);
	lane->has_piece = true;
	return NULL;
}
