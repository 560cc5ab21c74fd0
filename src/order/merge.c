#include "order/merge.h"

#include "base/vec.h"

/* Enough to keep several decoding threads busy, and little enough to stay in their caches. */
#define FRAME_BYTES (512 * KIB)
#define FRAME_PIECES 65536

/* Only this many large buffers are used again, since each can grow to the size of a frame. */
#define KEPT_BUFFERS 16

#define MAX_SPAN (PIECE_BORROWED - 2)

/* An input in the heap, with the time of its next piece. */
struct merge_head {
	uint64_t time, rank;
	struct merge_input *input;
};

/* Dense timestamps make most pieces tiny, so bytes stay in the input until many can be copied. */
struct run_bytes {
	byte_vec bytes;
	struct merge_input *input;
};

void merge_init(struct merge *merge, struct output *out, struct spill *spill,
		const struct clock *clock)
{
	*merge = (struct merge){ .out = out, .clock = clock, .sideband.spill = spill };
}

/* One wide comparison takes no branch. */
static inline bool head_precedes(const struct merge_head *a, const struct merge_head *b)
{
	return ((unsigned __int128)a->time << 64 | a->rank) <
	       ((unsigned __int128)b->time << 64 | b->rank);
}

static inline struct merge_head head_of(struct merge_input *input)
{
	return (struct merge_head){ input->piece->time, input->rank, input };
}

struct error *merge_add_record(struct merge *merge, const struct frame *frame, uint64_t time)
{
	struct frame_header header = { frame->type, frame->flags, (uint32_t)frame->payload.size };

	merge->record_due = 0;
	return spill_sorter_add(&merge->sideband, (struct queued){ .time = time },
				(struct bytes){ (const void *)&header, sizeof(header) },
				frame->payload);
}

struct error *merge_resume(struct merge *merge, struct merge_input *input)
{
	if (merge_input_has_piece(input))
		return NULL;
	TRY(merge_input_refill(input));
	if (merge_input_has_piece(input))
		heap_push(&merge->inputs, head_of(input), head_precedes);
	return NULL;
}

/* Copies the bytes of the pieces that the input has passed into its run. */
static void collect_bytes(struct merge *merge, struct merge_input *input)
{
	struct bytes passed = merge_input_take_passed(input);

	if (passed.size)
		vec_append(&merge->run_bytes.items[input->frame_run].bytes, passed.data,
			   passed.size);
}

void merge_flush(struct merge *merge)
{
	size_t count = merge->runs.count;

	if (!count)
		return;

	autofree struct bytes *bytes = xcalloc(count, sizeof(*bytes));
	struct run_bytes *contents = merge->run_bytes.items;

	for (size_t i = 0; i < count; i++)
		collect_bytes(merge, contents[i].input);
	for (size_t i = 0; i < count; i++) {
		bytes[i] = (struct bytes){ contents[i].bytes.items, contents[i].bytes.count };
		merge->runs.items[i].size = (uint32_t)bytes[i].size;
	}
	merge->header.run_count = (uint32_t)count;
	merge->header.piece_count = (uint32_t)merge->pieces.count;
	trace_write(merge->out, &merge->header, merge->runs.items, merge->pieces.items, bytes);
	for (size_t i = 0; i < count; i++) {
		contents[i].bytes.count = 0;
		if (i >= KEPT_BUFFERS && contents[i].bytes.capacity > KIB)
			vec_free(&contents[i].bytes);
	}
	merge->runs.count = merge->pieces.count = merge->size = 0;
}

static struct error *write_record(struct merge *merge, struct spilled spilled)
{
	uint8_t *bytes = vec_reserve(&merge->record, spilled.size);
	struct frame_header header;

	TRY(spill_sorter_pop(&merge->sideband));
	TRY(spill_take(merge->sideband.spill, spilled, bytes));
	memcpy(&header, bytes, sizeof(header));

	/* Switches and exits are frequent, and mean the same ahead of a whole frame. */
	if (header.type != FRAME_SWITCH && header.type != FRAME_EXIT)
		merge_flush(merge);
	frame_copy(merge->out, &(struct frame){ header.type,
						header.flags,
						{ bytes + sizeof(header), header.size } });
	return NULL;
}

static struct error *write_records(struct merge *merge, uint64_t until)
{
	const struct queued *record;

	while ((record = spill_sorter_first(&merge->sideband, until)))
		TRY(write_record(merge, record->bytes));
	record = spill_sorter_first(&merge->sideband, UINT64_MAX);
	merge->record_due =
		record ? subtract_saturating(record->time, merge_lead(merge->clock)) : UINT64_MAX;
	return NULL;
}

/* The record time that no piece precedes, from the next one on. */
static uint64_t settled_time(struct merge *merge, uint64_t floor)
{
	uint64_t settled = merge->inputs.items[0].input->chunk.after;
	bool dated = merge->clock->timebase.dates_sideband;

	/* A later piece of another input may belong to a chunk that began earlier. */
	if (dated || !clock_uses_timestamps(merge->clock) || merge->time == merge->header.time) {
		vec_each(head, &merge->inputs)
			settled = MIN(settled, head->input->chunk.after);
		settled = MIN(settled, floor);
	}
	if (dated)
		settled = MAX(settled, subtract_saturating(merge->time, MAX_SPAN));
	return MAX(merge->header.settled, settled);
}

/* False too when no frame has been started. */
static inline bool frame_has_room(const struct merge *merge)
{
	return merge->size < FRAME_BYTES && merge->pieces.count - 1 < FRAME_PIECES - 1 &&
	       merge->runs.count < TRACE_MAX_RUNS && merge->time - merge->header.time <= UINT32_MAX;
}

static void start_frame(struct merge *merge, uint64_t floor)
{
	merge_flush(merge);
	merge->header.settled = settled_time(merge, floor);
	merge->header.time = merge->time;
	merge->serial++;
	vec_reserve(&merge->pieces, FRAME_PIECES);
}

static void start_run(struct merge *merge, struct merge_input *input)
{
	struct run run = input->chunk;

	run.flags = input->piece->first ? RUN_FIRST : 0;
	run.offset = merge_input_offset(input);
	if (!input->piece->first) {
		run.gap = GAP_NONE;
		run.lost = 0;
	}
	input->frame_serial = merge->serial;
	input->frame_run = (uint32_t)merge->runs.count;
	vec_at(&merge->run_bytes, merge->runs.count)->input = input;
	vec_push(&merge->runs, run);
}

static inline uint32_t span_of(const struct dated_piece *piece, uint64_t time)
{
	uint64_t span = subtract_saturating(piece->until, time);

	if (unlikely(piece->from < piece->time))
		return PIECE_BORROWED | (uint32_t)MIN(time - piece->from, MAX_SPAN);
	return piece->until == UNTIL_CHUNK_ENDS || span > MAX_SPAN ? PIECE_OPEN : (uint32_t)span;
}

static inline struct error *write_piece(struct merge *merge, struct merge_input *input,
					uint64_t floor)
{
	const struct dated_piece *piece = input->piece;
	uint64_t until = merge->clock->timebase.dates_sideband ? piece->until : UINT64_MAX;

	until = MIN(until, input->chunk.before);
	if (unlikely(until >= merge->record_due))
		TRY(write_records(merge, add_saturating(until, merge_lead(merge->clock))));
	if (unlikely(piece->time < merge->time))
		merge->late += piece->size & PIECE_MAX_SIZE && !piece->stale;
	if (merge->clock->timebase.timebase != TIMEBASE_NONE)
		merge->time = MAX(merge->time, piece->time);
	if (unlikely(!frame_has_room(merge)))
		start_frame(merge, floor);
	if (unlikely(piece->first || input->frame_serial != merge->serial))
		start_run(merge, input);
	if (unlikely(piece->last))
		merge->runs.items[input->frame_run].flags |= RUN_LAST;
	merge->pieces.items[merge->pieces.count++] =
		(struct piece){ .run = (uint16_t)input->frame_run,
				.size = piece->size,
				.time = (uint32_t)(merge->time - merge->header.time),
				.span = span_of(piece, merge->time) };
	merge->size += piece->size & PIECE_MAX_SIZE;
	return NULL;
}

/* Whether the input's chunk cannot begin until more of the other's has been written. */
static bool must_wait(const struct merge_input *input, const struct merge_input *other)
{
	if (other->chunk.source == input->chunk.source && !other->piece->first)
		return true;

	/* A chunk with no timestamp has only its AUX record to place it. */
	return input->piece->stale && other->chunk.before < input->chunk.before;
}

/* If the first input must wait, moves it behind the one that it waits for. */
static bool give_way(struct merge *merge)
{
	struct merge_input *input = merge->inputs.items[0].input;

	if (!input->piece->stale && !merge->inputs_share_sources)
		return false;
	vec_each(other, &merge->inputs) {
		if (must_wait(input, other->input)) {
			struct merge_head behind = { other->time, other->rank + 1, input };

			heap_replace(&merge->inputs, behind, head_precedes);
			return true;
		}
	}
	return false;
}

/* Refills the first input, and keeps `ended` up to date for merge_release(). */
static struct error *refill(struct merge *merge, uint64_t frontier, size_t *ended)
{
	struct merge_input *input = merge->inputs.items[0].input;

	*ended -= input->chunk.before <= frontier;
	collect_bytes(merge, input);

	struct error *error = merge_input_refill(input);

	if (!merge_input_has_piece(input)) {
		heap_pop(&merge->inputs, head_precedes);
		return error;
	}
	*ended += input->chunk.before <= frontier;
	heap_replace(&merge->inputs, head_of(input), head_precedes);
	return merge->out->error ? error_status(STATUS_FAILED) : NULL;
}

struct error *merge_release(struct merge *merge, uint64_t frontier, uint64_t floor)
{
	size_t ended = 0; /* inputs whose open chunk ended by the frontier */

	vec_each(head, &merge->inputs)
		ended += head->input->chunk.before <= frontier;
	while (ended) {
		struct merge_input *input = merge->inputs.items[0].input;

		if (unlikely(input->piece->first) && give_way(merge))
			continue;
		TRY(write_piece(merge, input, floor));
		input->piece++;
		if (likely(merge_input_has_piece(input)))
			heap_replace(&merge->inputs, head_of(input), head_precedes);
		else
			TRY(refill(merge, frontier, &ended));
	}
	/* While an input waits, its next piece decides where the next record goes. */
	return merge->inputs.count ? NULL : write_records(merge, frontier);
}

void merge_free(struct merge *merge)
{
	spill_sorter_free(&merge->sideband);
	vec_free(&merge->record);
	vec_free(&merge->inputs);
	vec_each(run, &merge->run_bytes)
		vec_free(&run->bytes);
	vec_free(&merge->run_bytes);
	vec_free(&merge->runs);
	vec_free(&merge->pieces);
}
