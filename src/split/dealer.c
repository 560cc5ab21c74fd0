#include "split/dealer.h"

#include "split/seam.h"

struct frame_run {
	const uint8_t *bytes; /* NULL once it has begun */
	const struct piece *last_piece;
};

/* Where a source's open chunk is going, and how far its run has been dealt. */
struct hand {
	struct shard *shard; /* NULL between chunks */
	struct shard *heir;  /* inside a seam, the shard that takes over */
	struct placement placement, heir_placement;
	struct seam_search search;

	struct run rest;      /* the run, less what has been dealt */
	const uint8_t *bytes; /* of the rest */
	bool has_pieces, searched;
	const uint8_t *seam_start, *seam_end; /* NULL if none has been found */
};

void dealer_free(struct dealer *dealer)
{
	vec_free(&dealer->hands);
	vec_free(&dealer->runs);
}

static struct error *enter_newest(struct dealer *dealer, uint16_t source, struct shard **shard)
{
	int32_t cpu = dealer->options->by_cpu ? catalog_source(dealer->catalog, source)->cpu : NONE;

	TRY(shards_newest(dealer->shards, cpu, shard));
	(*shard)->chunks++;
	return NULL;
}

/* The chunk passes to the heir, if there is one, and otherwise ends. */
static struct error *leave_shard(struct dealer *dealer, struct hand *hand)
{
	struct shard *shard = hand->shard;

	*hand = (struct hand){ .shard = hand->heir,
			       .rest = hand->rest,
			       .bytes = hand->bytes,
			       .has_pieces = hand->has_pieces };
	shard->chunks--;
	return shards_retire(dealer->shards, shard, dealer->header);
}

static void note_queue(struct dealer *dealer, int32_t queue, uint64_t time)
{
	if (dealer->catalog->recording.per_thread)
		calm_note_queue(dealer->calm, queue, time);
}

static struct error *begin_run(struct dealer *dealer, struct hand *hand, const struct run *run,
			       const uint8_t *bytes)
{
	if (hand->has_pieces)
		return error_new("bad trace frame: a source's runs are interleaved");
	if (hand->shard && run->flags & RUN_FIRST)
		TRY(leave_shard(dealer, hand));
	*hand = (struct hand){ .shard = hand->shard,
			       .search = hand->search,
			       .rest = *run,
			       .bytes = bytes,
			       .has_pieces = true };
	note_queue(dealer, run->queue, run->after);
	return hand->shard ? NULL : enter_newest(dealer, run->source, &hand->shard);
}

/* Deals the next bytes as a piece. `ending` are the flags that end a run. */
static void deal(struct dealer *dealer, struct hand *hand, struct piece piece, uint8_t ending)
{
	struct parcel parcel = { hand->rest, piece, hand->bytes };
	uint32_t size = (uint32_t)piece_size(&piece);

	parcel.run.flags = (hand->rest.flags & RUN_FIRST) | ending;
	shard_add(hand->shard, &hand->placement, dealer->header, &parcel);
	if (hand->heir) {
		parcel.run.flags = RUN_LEAD_IN | (hand->bytes == hand->seam_start ? RUN_FIRST : 0);
		shard_add(hand->heir, &hand->heir_placement, dealer->header, &parcel);
	}
	hand->bytes += size;
	hand->rest.offset += size;
	hand->rest.size -= size;
	hand->rest.flags &= (uint8_t)~RUN_FIRST;
	hand->rest.gap = GAP_NONE;
	hand->rest.lost = 0;
}

/* Deals a piece's bytes up to the seam's next edge, and crosses it. */
static struct error *cross_edge(struct dealer *dealer, struct hand *hand, struct piece piece)
{
	piece.size = (uint16_t)((hand->heir ? hand->seam_end : hand->seam_start) - hand->bytes);
	if (hand->heir) {
		deal(dealer, hand, piece, RUN_LAST | RUN_HANDOFF);
		return leave_shard(dealer, hand);
	}
	if (piece.size)
		deal(dealer, hand, piece, 0);
	return enter_newest(dealer, hand->rest.source, &hand->heir);
}

static void look_for_seam(struct dealer *dealer, struct hand *hand)
{
	const struct source_record *source = catalog_source(dealer->catalog, hand->rest.source);
	struct bytes rest = { hand->bytes, hand->rest.size };
	struct seam seam;

	hand->searched = true;
	if (source_has_seams(source) && seam_find(&hand->search, source, rest, &seam)) {
		hand->seam_start = hand->bytes + seam.start;
		hand->seam_end = hand->bytes + seam.end;
	}
}

static bool is_calm(const struct dealer *dealer, const struct piece *piece)
{
	/* A piece that borrows its time can have run before those that came ahead of it. */
	bool dated = dealer->catalog->timebase.dates_sideband && !dealer->has_borrowed;

	return calm_holds(dealer->calm,
			  dated ? dealer->header->time + piece->time : dealer->header->settled);
}

static void check_size(const struct dealer *dealer, struct shard *shard, const struct piece *piece)
{
	if (shard->size >= dealer->options->size && is_calm(dealer, piece))
		shard->full = true;
}

/* Deals the piece, which ends at `end`, up to the last edge of a seam in it. */
static struct error *cross_seams(struct dealer *dealer, struct hand *hand,
				 const struct piece *piece, const uint8_t *end)
{
	for (;;) {
		check_size(dealer, hand->shard, piece);
		if (hand->shard->full && !hand->searched)
			look_for_seam(dealer, hand);
		if (!hand->seam_end ||
		    (hand->heir ? hand->seam_end > end : hand->seam_start >= end))
			return NULL;
		if (hand->heir || is_calm(dealer, piece))
			TRY(cross_edge(dealer, hand, *piece));
		else
			hand->seam_end = NULL;
	}
}

static struct error *deal_piece(struct dealer *dealer, const struct run *run,
				const struct piece *piece)
{
	struct frame_run *place = &dealer->runs.items[piece->run];
	struct hand *hand = vec_at(&dealer->hands, run->source);

	if (place->bytes)
		TRY(begin_run(dealer, hand, run, place->bytes));
	place->bytes = NULL;

	const uint8_t *end = hand->bytes + piece_size(piece);
	struct piece rest = *piece;

	TRY(cross_seams(dealer, hand, piece, end));
	rest.size = (uint16_t)((end - hand->bytes) | (piece->size & PIECE_PAUSES));
	hand->has_pieces = piece != place->last_piece;

	uint8_t ending = hand->has_pieces ? 0 : run->flags & RUN_LAST;

	deal(dealer, hand, rest, ending);
	if (!ending)
		return NULL;
	note_queue(dealer, run->queue, run->before);
	check_size(dealer, hand->shard, piece);
	return leave_shard(dealer, hand);
}

struct error *dealer_deal(struct dealer *dealer, const struct trace *trace)
{
	const struct piece *end = trace->pieces + trace->header.piece_count;
	const uint8_t *bytes = trace->bytes;

	dealer->header = &trace->header;
	dealer->runs.count = 0;
	for (size_t i = 0; i < trace->header.run_count; bytes += trace->runs[i++].size)
		vec_push(&dealer->runs, (struct frame_run){ .bytes = bytes });
	for (const struct piece *piece = trace->pieces; piece < end; piece++) {
		dealer->runs.items[piece->run].last_piece = piece;
		dealer->has_borrowed |= piece->span != PIECE_OPEN && piece->span & PIECE_BORROWED;
	}
	for (const struct piece *piece = trace->pieces; piece < end; piece++)
		TRY(deal_piece(dealer, &trace->runs[piece->run], piece));
	return shards_flush(dealer->shards, &trace->header);
}
