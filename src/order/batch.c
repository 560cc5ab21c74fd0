#include "order/batch.h"

/* Only a few large buffers are used again: in time each could grow to the size of a batch. */
#define KEPT_BUFFERS 16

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
	vec_at(&batch->contents, batch->runs.count)->lane = lane;
	vec_push(&batch->runs, run);
}

void batch_collect(struct batch *batch, struct lane *lane)
{
	struct bytes passed = lane_take_passed(lane);

	if (passed.size)
		vec_append(&batch->contents.items[lane->batch_run].bytes, passed.data, passed.size);
}

void batch_flush(struct batch *batch, struct output *out)
{
	size_t count = batch->runs.count;

	if (!count)
		return;

	autofree struct bytes *bytes = xcalloc(count, sizeof(*bytes));
	struct batch_run *contents = batch->contents.items;

	for (size_t i = 0; i < count; i++)
		batch_collect(batch, contents[i].lane);
	for (size_t i = 0; i < count; i++) {
		bytes[i] = (struct bytes){ contents[i].bytes.items, contents[i].bytes.count };
		batch->runs.items[i].size = (uint32_t)bytes[i].size;
	}
	batch->header.run_count = (uint32_t)count;
	batch->header.piece_count = (uint32_t)batch->pieces.count;
	trace_write(out, &batch->header, batch->runs.items, batch->pieces.items, bytes);
	for (size_t i = 0; i < count; i++) {
		contents[i].bytes.count = 0;
		if (i >= KEPT_BUFFERS && contents[i].bytes.capacity > KIB)
			vec_free(&contents[i].bytes);
	}
	batch->runs.count = batch->pieces.count = batch->size = 0;
}

void batch_free(struct batch *batch)
{
	vec_each(run, &batch->contents)
		vec_free(&run->bytes);
	vec_free(&batch->contents);
	vec_free(&batch->runs);
	vec_free(&batch->pieces);
}
