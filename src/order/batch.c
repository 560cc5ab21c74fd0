#include "order/batch.h"

static void open_run(struct batch *batch, struct lane *lane)
{
	struct run run = lane->chunk;

	run.flags = lane->piece.first ? RUN_FIRST : 0;
	run.offset = lane->piece.offset;
	if (!lane->piece.first) {
		run.gap = GAP_NONE;
		run.lost = 0;
	}
	lane->batch_serial = batch->serial;
	lane->batch_run = (uint32_t)batch->runs.count;
	vec_at(&batch->bytes, batch->runs.count)->count = 0;
	vec_push(&batch->runs, run);
}

void batch_add(struct batch *batch, struct lane *lane, uint64_t time)
{
	const struct dated_piece *piece = &lane->piece;

	if (unlikely(batch_is_empty(batch)))
		batch->header.time = time;
	if (unlikely(piece->first || lane->batch_serial != batch->serial))
		open_run(batch, lane);

	byte_vec *bytes = &batch->bytes.items[lane->batch_run];
	uint8_t *to = vec_reserve(bytes, piece->size + LANE_SLACK);
	uint64_t span =
		piece->until == UINT64_MAX ? PIECE_OPEN : subtract_saturating(piece->until, time);

	/* Dense timestamps make most pieces tiny, and a copy of constant size takes no branch. */
	if (piece->size <= LANE_SLACK)
		memcpy(to, piece->bytes, LANE_SLACK);
	else
		memcpy(to, piece->bytes, piece->size);
	bytes->count += piece->size;
	if (unlikely(piece->last))
		batch->runs.items[lane->batch_run].flags |= RUN_LAST;
	vec_push(&batch->pieces,
		 (struct piece){
			 .run = (uint16_t)lane->batch_run,
			 .size = (uint16_t)(piece->size | (piece->pauses ? PIECE_PAUSES : 0)),
			 .time = (uint32_t)(time - batch->header.time),
			 .span = (uint32_t)MIN(span, PIECE_OPEN),
		 });
	batch->size += piece->size + sizeof(struct piece);
}

void batch_flush(struct batch *batch, struct output *out)
{
	if (batch_is_empty(batch))
		return;

	autofree struct bytes *bytes = xcalloc(batch->runs.count, sizeof(*bytes));

	for (size_t i = 0; i < batch->runs.count; i++) {
		bytes[i] =
			(struct bytes){ batch->bytes.items[i].items, batch->bytes.items[i].count };
		batch->runs.items[i].size = (uint32_t)bytes[i].size;
	}
	batch->header.run_count = (uint32_t)batch->runs.count;
	batch->header.piece_count = (uint32_t)batch->pieces.count;
	trace_write(out, &batch->header, batch->runs.items, batch->pieces.items, bytes);

	/* Only a few buffers stay: in time each could grow to the size of a batch. */
	for (size_t i = 8; i < batch->runs.count; i++)
		if (batch->bytes.items[i].capacity > KIB)
			vec_free(&batch->bytes.items[i]);
	batch->runs.count = batch->pieces.count = batch->size = 0;
	batch->serial++;
}

void batch_free(struct batch *batch)
{
	vec_each(bytes, &batch->bytes)
		vec_free(bytes);
	vec_free(&batch->bytes);
	vec_free(&batch->runs);
	vec_free(&batch->pieces);
}
