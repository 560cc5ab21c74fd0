#include "order/merge.h"

#include "base/vec.h"

/*
 * Two frames should fit in a pipe, or this stage and the next take turns. Many sources need more,
 * since each costs something in every frame.
 */
#define LEAST_FRAME_BYTES (320 * KIB)
#define FRAME_BYTES_PER_INPUT (16 * KIB)
#define MOST_FRAME_BYTES MIB
#define BYTES_PER_PIECE 8 /* a frame has room for pieces that are this small on average */

/* Only this many large buffers are used again, since each can grow to the size of a frame. */
#define KEPT_BUFFERS 16

#define NO_PIECE (~(merge_key)0)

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

/*
 * The inputs are the leaves of a tree of losers: each node holds the greater key of its two
 * subtrees, and node 0 the least of all. Putting a new key in place of that one takes a comparison
 * for each level and no branch, which matters because the next input is unpredictable.
 */
static inline merge_key make_key(uint64_t time, uint64_t rank, size_t leaf)
{
	return (merge_key)time << 64 | (rank * MERGE_MAX_INPUTS + leaf);
}

static inline size_t leaf_of(merge_key key)
{
	return (size_t)key % MERGE_MAX_INPUTS;
}

static inline merge_key key_of(const struct merge_input *input, size_t leaf)
{
	return merge_input_has_piece(input) ? make_key(input->piece->time, input->group.rank, leaf)
					    : NO_PIECE;
}

/* Returns the least key, given the new one of the leaf that had it. */
static inline merge_key replay(merge_key *tree, size_t leaves, size_t leaf, merge_key key)
{
	uint64_t high = (uint64_t)(key >> 64), low = (uint64_t)key;

	for (size_t node = (leaves + leaf) / 2; node; node /= 2) {
		merge_key other = tree[node];
		uint64_t mask = -(uint64_t)(other < ((merge_key)high << 64 | low));
		uint64_t swap_high = (high ^ (uint64_t)(other >> 64)) & mask;
		uint64_t swap_low = (low ^ (uint64_t)other) & mask;

		tree[node] = other ^ ((merge_key)swap_high << 64 | swap_low);
		high ^= swap_high;
		low ^= swap_low;
	}
	return (merge_key)high << 64 | low;
}

static void replace_first(struct merge *merge, merge_key key)
{
	merge_key *tree = merge->tree.items;

	tree[0] = replay(tree, merge->inputs.count, leaf_of(tree[0]), key);
}

/* Returns the least key beneath the node. */
static merge_key build_subtree(struct merge *merge, size_t node) /* NOLINT(misc-no-recursion) */
{
	size_t leaves = merge->inputs.count;

	if (node >= leaves)
		return key_of(merge->inputs.items[node - leaves], node - leaves);

	merge_key left = build_subtree(merge, 2 * node), right = build_subtree(merge, 2 * node + 1);

	merge->tree.items[node] = MAX(left, right);
	return MIN(left, right);
}

static void drop_empty_inputs(struct merge *merge)
{
	size_t kept = 0;

	vec_each(input, &merge->inputs)
		if (merge_input_has_piece(*input))
			merge->inputs.items[kept++] = *input;
	merge->inputs.count = merge->active = kept;
}

static void build_tree(struct merge *merge)
{
	drop_empty_inputs(merge);
	merge->tree.count = 0;
	vec_reserve(&merge->tree, merge->active);
	merge->tree.count = merge->active;
	if (merge->active)
		merge->tree.items[0] = build_subtree(merge, 1);
}

static struct merge_input *first_input(const struct merge *merge)
{
	return merge->inputs.items[leaf_of(merge->tree.items[0])];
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

	struct error *error = merge_input_refill(input);

	if (merge_input_has_piece(input))
		vec_push(&merge->inputs, input);
	return error;
}

/* Copies the bytes of the pieces that the input has passed into its run. */
static void collect_bytes(struct merge *merge, struct merge_input *input)
{
	struct bytes passed = merge_input_take_passed(input);

	if (passed.size)
		vec_append(&merge->frame.run_bytes.items[input->frame_run].bytes, passed.data,
			   passed.size);
}

static void write_frame(void *self, struct output *out)
{
	struct merged_frame *frame = self;
	size_t count = frame->runs.count;
	autofree struct bytes *bytes = xcalloc(count, sizeof(*bytes));
	struct run_bytes *contents = frame->run_bytes.items;

	for (size_t i = 0; i < count; i++) {
		bytes[i] = (struct bytes){ contents[i].bytes.items, contents[i].bytes.count };
		frame->runs.items[i].size = (uint32_t)bytes[i].size;
	}
	frame->header.run_count = (uint32_t)count;
	frame->header.piece_count = (uint32_t)frame->pieces.count;
	trace_write(out, &frame->header, frame->runs.items, frame->pieces.items, bytes);
	for (size_t i = 0; i < count; i++) {
		contents[i].bytes.count = 0;
		if (i >= KEPT_BUFFERS && contents[i].bytes.capacity > KIB)
			vec_free(&contents[i].bytes);
	}
	frame->runs.count = frame->pieces.count = 0;
}

void merge_flush(struct merge *merge)
{
	if (!merge->frame.runs.count)
		return;
	for (size_t i = 0; i < merge->frame.runs.count; i++)
		collect_bytes(merge, merge->frame.run_bytes.items[i].input);
	output_wait(merge->out);
	SWAP(merge->frame, merge->written);
	merge->frame.header = merge->written.header;
	merge->size = 0;
	output_defer(merge->out, write_frame, &merge->written);
}

static struct error *write_record(struct merge *merge, struct spilled spilled)
{
	uint8_t *bytes = vec_reserve(&merge->record, spilled.size);
	struct frame_header header;

	TRY(spill_sorter_pop(&merge->sideband));
	TRY(spill_take(merge->sideband.spill, spilled, bytes));
	memcpy(&header, bytes, sizeof(header));

	/* Sideband has times, so it can go ahead of the whole frame. A fit applies from here on. */
	if (header.type == FRAME_FIT) {
		merge_flush(merge);
		merge->error = load64(bytes + sizeof(header) + offsetof(struct fit_record, error));
	}
	frame_copy(merge->out, &(struct frame){ header.type,
						header.flags,
						{ bytes + sizeof(header), header.size } });
	return NULL;
}

/* Writes the records that may precede the end of a piece, or of all trace, at `until`. */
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

/* The record time by which the input's piece had ended, whatever the error of the fit. */
static uint64_t latest_end(const struct merge *merge, const struct merge_input *input)
{
	const struct dated_piece *piece = input->piece;
	uint64_t until = piece->time + (piece->span & PIECE_BORROWED ? 0 : piece->span);

	if (piece->span == PIECE_OPEN)
		until = piece + 1 == input->end ? input->group.until : UINT64_MAX;
	if (!merge->clock->timebase.dates_sideband)
		until = UINT64_MAX;
	return MIN(add_saturating(until, merge->error), input->group.chunk.before);
}

/* The record time that no piece precedes, from the next one on. */
static uint64_t settled_time(const struct merge *merge)
{
	bool dated = merge->clock->timebase.dates_sideband;
	uint64_t settled = merge->floor;

	vec_each(input, &merge->inputs) {
		uint64_t earliest = (*input)->group.chunk.after;

		if (dated)
			earliest = MAX(earliest, subtract_saturating(merge_input_earliest(*input),
								     merge->error));
		if (merge_input_has_piece(*input))
			settled = MIN(settled, earliest);
	}
	if (dated)
		settled = MAX(settled, subtract_saturating(merge->time,
							   add_saturating(MAX_SPAN, merge->error)));

	/* Timestamps that move on show that all later pieces ran after this one's chunk began. */
	if (!dated && clock_uses_timestamps(merge->clock) &&
	    merge->time != merge->frame.header.time)
		settled = first_input(merge)->group.chunk.after;
	return MAX(merge->frame.header.settled, settled);
}

/* False too when no frame has been started. */
static inline bool frame_has_room(const struct merge *merge)
{
	return merge->size < merge->room &&
	       merge->frame.pieces.count - 1 < merge->room / BYTES_PER_PIECE - 1 &&
	       merge->frame.runs.count < TRACE_MAX_RUNS &&
	       merge->time - merge->frame.header.time <= UINT32_MAX;
}

static void start_frame(struct merge *merge)
{
	merge_flush(merge);
	merge->frame.header.settled = settled_time(merge);
	merge->frame.header.time = merge->time;
	merge->serial++;
	merge->room = MIN(MAX(merge->active * FRAME_BYTES_PER_INPUT, LEAST_FRAME_BYTES),
			  MOST_FRAME_BYTES);
	vec_reserve(&merge->frame.pieces, merge->room / BYTES_PER_PIECE);
}

static void start_run(struct merge *merge, struct merge_input *input)
{
	struct run run = input->group.chunk;

	run.flags = input->piece->place & DATED_FIRST ? RUN_FIRST : 0;
	run.offset = merge_input_offset(input);
	if (!run.flags) {
		run.gap = GAP_NONE;
		run.lost = 0;
	}
	input->frame_serial = merge->serial;
	input->frame_run = (uint32_t)merge->frame.runs.count;
	vec_at(&merge->frame.run_bytes, merge->frame.runs.count)->input = input;
	vec_push(&merge->frame.runs, run);
}

/* The span of a piece that is written at a time `delay` after its own. */
static uint32_t delayed_span(uint32_t span, uint64_t delay)
{
	if (span == PIECE_OPEN)
		return span;
	if (span & PIECE_BORROWED)
		return PIECE_BORROWED |
		       (uint32_t)MIN(add_saturating(span & ~PIECE_BORROWED, delay), MAX_SPAN);
	return (uint32_t)subtract_saturating(span, delay);
}

static struct error *write_piece(struct merge *merge, struct merge_input *input)
{
	const struct dated_piece *piece = input->piece;
	uint16_t size = dated_piece_size(piece);

	/* A FIT record among them can move the end. */
	for (uint64_t until, last = 0;
	     (until = latest_end(merge, input)) >= merge->record_due && until + 1 != last;
	     last = until + 1)
		TRY(write_records(merge, add_saturating(until, merge_lead(merge->clock))));
	merge->late += piece->time < merge->time && size && !(piece->place & DATED_STALE);
	if (merge->clock->timebase.timebase != TIMEBASE_NONE)
		merge->time = MAX(merge->time, piece->time);
	if (!frame_has_room(merge))
		start_frame(merge);
	if (piece->place & DATED_FIRST || input->frame_serial != merge->serial)
		start_run(merge, input);
	if (piece->place & DATED_LAST)
		merge->frame.runs.items[input->frame_run].flags |= RUN_LAST;
	merge->frame.pieces.items[merge->frame.pieces.count++] = (struct piece){
		.run = (uint16_t)input->frame_run,
		.size = (uint16_t)(size | (piece->place & DATED_PAUSES ? PIECE_PAUSES : 0)),
		.time = (uint32_t)(merge->time - merge->frame.header.time),
		.span = delayed_span(piece->span, subtract_saturating(merge->time, piece->time)),
	};
	merge->size += size;
	return NULL;
}

/*
 * The fast form of write_piece(), for as long as pieces lie between two timestamps, within runs
 * that the frame has, and are not the last that their input has cut.
 */
static void write_plain_pieces(struct merge *merge)
{
	struct merge_input **inputs = merge->inputs.items;
	merge_key *tree = merge->tree.items, key = tree[0];
	struct piece *to = merge->frame.pieces.items + merge->frame.pieces.count;
	const size_t leaves = merge->inputs.count, room = merge->room;
	const struct piece *end = merge->frame.pieces.items + room / BYTES_PER_PIECE;
	const uint64_t base = merge->frame.header.time;
	const uint32_t serial = merge->serial;
	uint64_t time = merge->time, limit = add_saturating(base, UINT32_MAX);
	size_t size = merge->size;

	/* Without a shared clock, the records that had come went ahead of a chunk's first piece. */
	if (merge->clock->timebase.dates_sideband || !merge->record_due)
		limit = MIN(limit, subtract_saturating(merge->record_due, merge->error));
	while (to < end && size < room) {
		size_t leaf = leaf_of(key);
		struct merge_input *input = inputs[leaf];
		const struct dated_piece *piece = input->piece;

		const struct dated_piece *next = piece + 1;

		/* A plain piece ends where the next begins. */
		if (unlikely(piece->place > DATED_OFFSET || piece->time < time ||
			     next == input->end || next->time >= limit ||
			     next->time - piece->time != piece->span || piece->span > MAX_SPAN ||
			     input->frame_serial != serial))
			break;
		input->piece = next;
		time = piece->time;
		size += dated_piece_size(piece);
		to->run = (uint16_t)input->frame_run;
		to->size = dated_piece_size(piece);
		to->time = (uint32_t)(time - base);
		to++->span = piece->span;
		key = replay(tree, leaves, leaf, (merge_key)next->time << 64 | (uint64_t)key);
	}
	tree[0] = key;
	merge->time = time;
	merge->size = size;
	merge->frame.pieces.count = (size_t)(to - merge->frame.pieces.items);
}

/* Whether the input's chunk cannot begin until more of the other's has been written. */
static bool must_wait(const struct merge_input *input, const struct merge_input *other)
{
	if (other->group.chunk.source == input->group.chunk.source &&
	    !(other->piece->place & DATED_FIRST))
		return true;

	/* A chunk with no timestamp has only its AUX record to place it. */
	return input->piece->place & DATED_STALE &&
	       other->group.chunk.before < input->group.chunk.before;
}

/* If the first input must wait, moves it behind the one that it waits for. */
static bool give_way(struct merge *merge)
{
	const struct merge_input *input = first_input(merge);

	if (!(input->piece->place & DATED_STALE) && !merge->inputs_share_sources)
		return false;
	vec_each(other, &merge->tree) {
		if (*other != NO_PIECE && must_wait(input, merge->inputs.items[leaf_of(*other)])) {
			replace_first(merge, *other - leaf_of(*other) + MERGE_MAX_INPUTS +
						     leaf_of(merge->tree.items[0]));
			return true;
		}
	}
	return false;
}

/* Moves past the first input's piece, and keeps `ended` up to date for merge_release(). */
static struct error *advance(struct merge *merge, uint64_t frontier, size_t *ended)
{
	struct merge_input *input = first_input(merge);
	struct error *error = NULL;

	if (++input->piece == input->end) {
		*ended -= input->group.chunk.before <= frontier;
		collect_bytes(merge, input);
		error = merge_input_refill(input);
		*ended += merge_input_has_piece(input) && input->group.chunk.before <= frontier;
		merge->active -= !merge_input_has_piece(input);
	}
	replace_first(merge, key_of(input, leaf_of(merge->tree.items[0])));
	return error ?: merge->out->error ? error_status(STATUS_FAILED) : NULL;
}

struct error *merge_release(struct merge *merge, uint64_t frontier, uint64_t floor)
{
	size_t ended = 0; /* inputs whose open chunk ended by the frontier */
	struct error *error = NULL;

	merge->floor = floor;
	build_tree(merge);
	vec_each(input, &merge->inputs) {
		ended += (*input)->group.chunk.before <= frontier;
		error = error ?: merge_input_cut_ahead(*input);
	}
	while (ended && !error) {
		if (merge->frame.pieces.count)
			write_plain_pieces(merge);
		if (first_input(merge)->piece->place & DATED_FIRST && give_way(merge))
			continue;
		error = write_piece(merge, first_input(merge)) ?: advance(merge, frontier, &ended);
	}

	/* An input that has run out must not be there twice once it resumes. */
	build_tree(merge);

	/* While an input waits, its next piece decides where the next record goes. */
	return error ?: merge->active ? NULL : write_records(merge, frontier);
}

static void free_frame(struct merged_frame *frame)
{
	vec_each(run, &frame->run_bytes)
		vec_free(&run->bytes);
	vec_free(&frame->run_bytes);
	vec_free(&frame->runs);
	vec_free(&frame->pieces);
}

void merge_free(struct merge *merge)
{
	output_wait(merge->out);
	spill_sorter_free(&merge->sideband);
	vec_free(&merge->record);
	vec_free(&merge->inputs);
	vec_free(&merge->tree);
	free_frame(&merge->frame);
	free_frame(&merge->written);
}
