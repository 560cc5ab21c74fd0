#include "order/merge_input.h"

/* Fewer bytes are not worth waking a thread for. */
#define LEAST_JOB (8 * KIB)

/* In a batch. Each takes memory, however small it is. */
#define MOST_RUNS 32

struct merge_input *merge_input_new(const struct source_record *source, struct spill *spill,
				    struct clock *clock, struct pool *pool, size_t batch_size)
{
	struct merge_input *input = xcalloc(1, sizeof(*input));

	input->runs.spill = spill;
	input->clock = clock;
	input->batch_size = batch_size;
	piece_cutter_init(&input->cutter, source, clock);

	/* The older protocols need OpenCSD, and a count that wraps can change the clock. */
	if (source_is_etm4(source) && source_has_timestamps(source) && !timestamps_wrap(source))
		input->pool = pool;
	return input;
}

void merge_input_free(struct merge_input *input)
{
	merge_input_wait(input);
	spill_fifo_free(&input->runs);
	piece_batch_free(&input->batches[0]);
	piece_batch_free(&input->batches[1]);
	piece_cutter_free(&input->cutter);
	free(input);
}

struct error *merge_input_add(struct merge_input *input, struct queued run)
{
	return spill_fifo_push(&input->runs, run);
}

static struct error *load_run(struct merge_input *input, struct piece_batch *batch)
{
	struct loaded_run run = { .queued = *spill_fifo_first(&input->runs) };
	struct spilled spilled = run.queued.bytes;
	struct error *error =
		spill_take(input->runs.spill, spilled, vec_reserve(&batch->window, spilled.size));

	if (!error) {
		run.end = batch->window.count += spilled.size - sizeof(run.header);
		memcpy(&run.header, batch->window.items + run.end, sizeof(run.header));
		run.opens = !input->chunk_is_open || run.queued.chunk != input->last_chunk;
		vec_push(&batch->runs, run);
		input->last_chunk = run.queued.chunk;
		input->chunk_is_open = true;
	}
	return error_first(error, spill_fifo_pop(&input->runs));
}

/*
 * A chunk's last timestamps are judged by the first of the next chunk. So if that has not come, the
 * chunk is closed only when its last pieces are `needed`.
 */
static struct error *load_batch(struct merge_input *input, struct piece_batch *batch, bool needed)
{
	struct error *error = NULL;
	const struct queued *next;

	piece_cutter_begin(&input->cutter, batch);
	for (size_t size = 0; (next = spill_fifo_first(&input->runs));) {
		if (error || size >= input->batch_size || batch->runs.count == MOST_RUNS)
			break;
		size += next->bytes.size;
		error = load_run(input, batch);
	}
	batch->closes = next ? next->chunk != input->last_chunk
			     : needed || !clock_uses_timestamps(input->clock);
	batch->next_count = next ? next->first_count : 0;
	input->chunk_is_open &= !batch->closes;
	return error;
}

static void cut_batch(void *cutter, UNUSED size_t job, UNUSED unsigned worker)
{
	piece_cutter_cut(cutter);
}

static struct error *start_batch(struct merge_input *input, bool needed)
{
	struct piece_batch *batch = &input->batches[!input->current];
	struct error *error = load_batch(input, batch, needed);

	input->has_next = true;
	if (input->pool && !needed && batch->window.count >= LEAST_JOB) {
		input->job = (struct pool_jobs){ cut_batch, &input->cutter, .count = 1 };
		pool_start(input->pool, &input->job, 1);
	} else {
		piece_cutter_cut(&input->cutter);
	}
	return error;
}

struct error *merge_input_cut_ahead(struct merge_input *input)
{
	return !input->has_next && spill_fifo_first(&input->runs) ? start_batch(input, false)
								  : NULL;
}

void merge_input_wait(struct merge_input *input)
{
	if (input->pool)
		pool_finish(input->pool, &input->job);
}

struct error *merge_input_refill(struct merge_input *input)
{
	const struct piece_batch *batch = &input->batches[input->current];
	struct error *error = NULL;

	input->piece = input->end = NULL;
	while (input->next_group == batch->groups.count) {
		if (!input->has_next && !input->chunk_is_open && !spill_fifo_first(&input->runs))
			return error;
		if (!input->has_next)
			error = error_first(error, start_batch(input, true));
		merge_input_wait(input);
		batch = &input->batches[input->current ^= 1];
		input->next_group = 0;
		input->has_next = false;
		error = error_first(error, merge_input_cut_ahead(input));
	}
	input->group = batch->groups.items[input->next_group++];
	input->piece = batch->pieces.items + input->group.first;
	input->end = batch->pieces.items + input->group.end;
	input->taken = input->piece->place & DATED_OFFSET;
	return error;
}

struct bytes merge_input_take_passed(struct merge_input *input)
{
	size_t start = input->taken;

	if (!input->piece)
		return (struct bytes){ 0 };
	input->taken = input->piece->place & DATED_OFFSET;
	return (struct bytes){ input->batches[input->current].window.items + start,
			       input->taken - start };
}

uint64_t merge_input_earliest(const struct merge_input *input)
{
	uint64_t earliest = input->group.later;

	for (const struct dated_piece *piece = input->piece; piece < input->end; piece++)
		earliest = MIN(earliest, piece->time - piece_borrowed(piece->span));
	return earliest;
}
