/* Routes each piece to a shard, and hands the open chunks of a full shard on to the next. */
#include "split/split.h"

#include "split/cuts.h"
#include "split/shards.h"
#include "stream/catalog.h"

/* Sideband is kept this much longer than it seems needed, for trace that was dated late. */
#define GRACE NS_PER_SECOND
#define GRACE_UNTIMED (8 * TICKS_PER_ROUND)

/* Two of Linux's sync periods. */
#define SEARCH_BACK (8 * KIB)

/* A run of the input frame. */
struct input_run {
	const uint8_t *bytes; /* NULL once it has begun */
	const struct piece *last_piece;
};

/* Where a source's open chunk is going. */
struct route {
	struct shard_run current; /* no shard between chunks */
	struct shard_run next;	  /* within an overlap: the shard that takes over */

	struct run rest;      /* the source's run in this frame, less what has been routed */
	const uint8_t *bytes; /* of the rest */
	const uint8_t *run_start;
	bool has_pieces; /* some are still to come in the run */
	bool searched, synced;
	struct overlap overlap; /* the next in the run, if one has been found */
};

struct split {
	const struct split_options *options;
	struct catalog catalog;
	struct shards shards;
	struct cut_safety safety;
	VEC(struct route) routes; /* by source */
	VEC(struct input_run) runs;
	struct trace trace;
};

static struct error *enter_newest(struct split *split, uint16_t source, struct shard_run *to)
{
	int32_t cpu = split->options->by_cpu ? catalog_source(&split->catalog, source)->cpu : NONE;

	TRY(shards_newest(&split->shards, cpu, &to->shard));
	to->shard->chunks++;
	return NULL;
}

/* The chunk passes to the next shard if it is within an overlap, and otherwise ends. */
static struct error *leave_shard(struct split *split, struct route *route)
{
	struct shard *shard = route->current.shard;

	*route = (struct route){ .current.shard = route->next.shard,
				 .synced = route->next.shard != NULL,
				 .rest = route->rest,
				 .bytes = route->bytes,
				 .run_start = route->run_start,
				 .has_pieces = route->has_pieces };
	shard->chunks--;
	return shards_retire(&split->shards, shard);
}

static struct error *begin_run(struct split *split, struct route *route, const struct run *run,
			       const uint8_t *bytes)
{
	if (route->has_pieces)
		return error_new("bad trace frame: a source's runs are interleaved");
	if (route->current.shard && run->flags & RUN_FIRST)
		TRY(leave_shard(split, route));
	*route = (struct route){ .current.shard = route->current.shard,
				 .synced = route->synced && route->searched && !route->overlap.end,
				 .rest = *run,
				 .bytes = bytes,
				 .run_start = bytes,
				 .has_pieces = true };
	journal_meet(&split->shards.journal, run->pid, run->tid);
	return route->current.shard ? NULL : enter_newest(split, run->source, &route->current);
}

/* Sends the run's next bytes as a piece. `ending` are the flags that end a run. */
static struct error *send_piece(struct split *split, struct route *route, struct piece piece,
				uint8_t ending)
{
	struct run run = route->rest;

	run.flags = (run.flags & RUN_FIRST) | ending;
	TRY(shards_add_piece(&split->shards, &route->current, &run, piece, route->bytes));
	if (route->next.shard) {
		run.flags = RUN_LEAD_IN | (route->bytes == route->overlap.start ? RUN_FIRST : 0);
		TRY(shards_add_piece(&split->shards, &route->next, &run, piece, route->bytes));
	}
	route->bytes += piece_size(&piece);
	route->rest.offset += piece_size(&piece);
	route->rest.size -= (uint32_t)piece_size(&piece);
	route->rest.flags &= (uint8_t)~RUN_FIRST;
	route->rest.gap = GAP_NONE;
	route->rest.lost = 0;
	return NULL;
}

/* Sends a piece's bytes up to the start of the overlap or, from within it, up to its end. */
static struct error *cross_edge(struct split *split, struct route *route, struct piece piece)
{
	if (route->next.shard) {
		piece.size = (uint16_t)(route->overlap.end - route->bytes);
		TRY(send_piece(split, route, piece, RUN_LAST | RUN_HANDOFF));
		return leave_shard(split, route);
	}
	piece.size = (uint16_t)(route->overlap.start - route->bytes);
	if (piece.size)
		TRY(send_piece(split, route, piece, 0));
	return enter_newest(split, route->rest.source, &route->next);
}

/* The first sync only shows where packets begin, so a search starts before the bytes still left. */
static void find_overlap(struct split *split, struct route *route, const uint8_t *from)
{
	const struct source_record *source = catalog_source(&split->catalog, route->rest.source);
	const uint8_t *end = route->bytes + route->rest.size, *at = from;

	if (!route->synced)
		at -= MIN((size_t)(from - route->run_start), SEARCH_BACK);
	do {
		route->overlap = overlap_find(source, (struct bytes){ at, (size_t)(end - at) },
					      &route->synced);
		at = route->overlap.end;
	} while (at && route->overlap.start < from);
	route->searched = true;
}

/* Sends the piece, which ends at `end`, up to the last edge of an overlap in it. */
static struct error *cross_overlaps(struct split *split, struct route *route,
				    const struct piece *piece, const uint8_t *end)
{
	const struct overlap *overlap = &route->overlap;

	for (;;) {
		uint64_t room = route->current.shard->room;

		if (room <= (size_t)(end - route->bytes) && !route->searched)
			find_overlap(split, route, route->bytes);
		if (!overlap->end ||
		    (route->next.shard ? overlap->end > end : overlap->start >= end))
			return NULL;
		if (route->next.shard ||
		    (room <= (size_t)(overlap->start - route->bytes) &&
		     cut_is_safe(&split->safety, &split->trace, piece, overlap->tid)))
			TRY(cross_edge(split, route, *piece));
		else
			find_overlap(split, route, overlap->end);
	}
}

static struct error *route_piece(struct split *split, const struct run *run,
				 const struct piece *piece)
{
	struct input_run *input = &split->runs.items[piece->run];
	struct route *route = vec_at(&split->routes, run->source);

	if (input->bytes)
		TRY(begin_run(split, route, run, input->bytes));
	input->bytes = NULL;

	const uint8_t *end = route->bytes + piece_size(piece);
	struct piece rest = *piece;

	TRY(cross_overlaps(split, route, piece, end));
	rest.size = (uint16_t)((end - route->bytes) | (piece->size & PIECE_PAUSES));
	route->has_pieces = piece != input->last_piece;

	uint8_t ending = route->has_pieces ? 0 : run->flags & RUN_LAST;

	TRY(send_piece(split, route, rest, ending));
	return ending ? leave_shard(split, route) : NULL;
}

static struct error *take_trace(struct split *split, const struct frame *frame)
{
	const struct trace *trace = &split->trace;

	TRY(trace_parse(frame, true, &split->trace));

	const struct piece *end = trace->pieces + trace->header.piece_count;
	const uint8_t *bytes = trace->bytes;
	struct error *error = NULL;

	split->shards.header = trace->header;
	split->shards.horizon = subtract_saturating(
		trace->header.settled, split->catalog.recording.timed ? GRACE : GRACE_UNTIMED);
	cut_safety_settle(&split->safety, split->shards.horizon);
	split->runs.count = 0;
	for (size_t i = 0; i < trace->header.run_count; bytes += trace->runs[i++].size)
		vec_push(&split->runs, (struct input_run){ .bytes = bytes });
	for (const struct piece *piece = trace->pieces; piece < end; piece++)
		split->runs.items[piece->run].last_piece = piece;
	for (const struct piece *piece = trace->pieces; piece < end && !error; piece++)
		error = route_piece(split, &trace->runs[piece->run], piece);

	/* Even after an error, since the shards point into the frame. */
	return error_first(error, shards_flush(&split->shards));
}

static struct error *begin(void *self, uint32_t stages)
{
	struct split_stage *stage = self;
	struct split *split = stage->split = xcalloc(1, sizeof(*split));

	split->options = &stage->options;
	catalog_init(&split->catalog, stages);
	shards_init(&split->shards, stage, stages);
	return NULL;
}

static struct error *take_frame(void *self, const struct frame *frame, const struct record *record)
{
	struct split *split = ((struct split_stage *)self)->split;

	if (frame->type == FRAME_TRACE)
		return take_trace(split, frame);
	cut_safety_add(&split->safety, record);
	TRY(catalog_add(&split->catalog, frame, record));
	return shards_add_frame(&split->shards, frame, record);
}

static struct error *end(void *self, enum status status)
{
	autofree struct split *split = ((struct split_stage *)self)->split;
	struct error *error = shards_finish(&split->shards, status);

	vec_free(&split->routes);
	vec_free(&split->runs);
	vec_free(&split->safety.changes);
	trace_free(&split->trace);
	catalog_free(&split->catalog);
	return error;
}

const struct stream_handler split_handler = {
	.needs = STAGE_DEMUX | STAGE_ORDER,
	.refuses = STAGE_DECODE | STAGE_SPLIT,
	.rearranges = true,
	.begin = begin,
	.frame = take_frame,
	.end = end,
};
