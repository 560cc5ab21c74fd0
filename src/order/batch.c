#include "order/batch.h"

void batch_start(struct batch *batch, uint64_t time, uint64_t settled)
{
	batch->header = (struct trace_header){ .time = time, .settled = settled };
	batch->serial++;
	vec_reserve(&batch->pieces, BATCH_PIECES);
}

void batch_open_run(struct batch *batch, struct lane *lane)
{
	struct run run = lane->chunk;

	run.flags = lane->piece->first ? RUN_FIRST : 0;
	run.offset = lane_offset(lane);
	if (!lane->piece->first) {
		run.gap = GAP_NONE;
		run.lost = 0;
	}
	lane->batch_serial = batch->serial;
	lane->batch_run = (uint32_t)batch->runs.count;
	vec_at(&batch->bytes, batch->runs.count)->count = 0;
	vec_push(&batch->runs, run);
}

void batch_flush(struct batch *batch, struct output *out)
{
	if (!batch->pieces.count)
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
}

void batch_free(struct batch *batch)
{
	vec_each(bytes, &batch->bytes)
		vec_free(bytes);
	vec_free(&batch->bytes);
	vec_free(&batch->runs);
	vec_free(&batch->pieces);
}
