#include "decode/engine/decoder.h"

#define ETM3_SYNC_SIZE 6
#define TRBE_PADDING 0x70

/* A run is copied into the window as it is needed, but a portion can be a few bytes. */
#define LEAST_COPY (4 * KIB)

struct error *decoder_open(struct decoder **opened, const struct source_record *source,
			   bool may_cache)
{
	struct decoder *decoder = *opened = xcalloc(1, sizeof(*decoder));
	struct error *error = engine_init(&decoder->engine, source, may_cache);

	decoder->usable = !error && source_traces_instructions(source);
	return error;
}

void decoder_free(struct decoder *decoder)
{
	if (decoder)
		engine_free(&decoder->engine);
	free(decoder);
}

static const struct source_record *source_of(const struct decoder *decoder)
{
	return decoder->engine.builder.viewpoint.source;
}

static void mark(struct decoder *decoder, uint8_t kind, uint8_t detail, uint64_t value)
{
	flow_builder_mark(&decoder->engine.builder,
			  (struct mark){ .kind = kind, .detail = detail, .value = value });
}

/* Padding before a sync is no loss. */
static void skip_unsynced(struct decoder *decoder, size_t size)
{
	struct flow_builder *builder = &decoder->engine.builder;
	const uint8_t *bytes = trace_window_at(&decoder->engine.window, decoder->engine.position);

	for (uint32_t i = 0; i < size && !builder->state.skipping; i++)
		if (bytes[i] && bytes[i] != TRBE_PADDING)
			flow_builder_gap(builder, GAP_UNSYNCED, decoder->engine.position + i);
	decoder->engine.position += (uint32_t)size;
}

static void seek(struct decoder *decoder, uint32_t end)
{
	static const uint8_t longest[ETM4_SYNC_SIZE] = { [ETM4_SYNC_SIZE - 1] = 0x80 };
	size_t size = source_is_etm4(source_of(decoder)) ? ETM4_SYNC_SIZE : ETM3_SYNC_SIZE;
	struct bytes bytes =
		trace_window_between(&decoder->engine.window, decoder->engine.position, end);
	const uint8_t *sync =
		memmem(bytes.data, bytes.size, longest + sizeof(longest) - size, size);

	skip_unsynced(decoder, sync ? (size_t)(sync - bytes.data)
				    : subtract_saturating(bytes.size, size - 1));
	if (!sync)
		return;
	flow_builder_stop_skipping(&decoder->engine.builder, decoder->engine.position);
	engine_start(&decoder->engine, decoder->engine.position);
	decoder->phase = DECODER_RUNNING;
}

static void lead_in(struct decoder *decoder, bool leading_in)
{
	if (decoder->leading_in != leading_in)
		mark(decoder, MARK_LEAD_IN, leading_in, 0);
	decoder->leading_in = leading_in;
}

static void end_chunk(struct decoder *decoder, bool hands_off)
{
	struct flow_builder *builder = &decoder->engine.builder;
	uint32_t end = (uint32_t)decoder->next_offset;

	if (decoder->phase == DECODER_SEEKING)
		skip_unsynced(decoder, end - decoder->engine.position);
	if (decoder->phase == DECODER_RUNNING && !hands_off)
		engine_finish(&decoder->engine);
	flow_builder_stop_skipping(builder, end);
	lead_in(decoder, false);
	if (hands_off)
		mark(decoder, MARK_HANDOFF, 0, 0);
	else
		flow_builder_pause(builder);
	decoder->phase = DECODER_IDLE;
}

void decoder_finish(struct decoder *decoder)
{
	if (decoder->phase != DECODER_IDLE)
		end_chunk(decoder, false);
}

static void start_chunk(struct decoder *decoder, const struct run *run, uint32_t skipped)
{
	struct engine *engine = &decoder->engine;

	decoder->chunk = run->chunk;
	engine->position = engine->window.first = (uint32_t)run->offset + skipped;
	decoder->phase = decoder->usable ? DECODER_SEEKING : DECODER_SKIPPING;
	engine->window.bytes.count = 0;
	trace_window_append(&engine->window, NULL, 0);
	flow_builder_start_chunk(&engine->builder, run->tid, decoder->engine.position);
	flow_builder_look(&engine->builder);
}

static void mark_loss_before(struct decoder *decoder, const struct run *run)
{
	struct flow_builder *builder = &decoder->engine.builder;
	uint8_t protocol = source_of(decoder)->protocol;

	if (protocol == PROTOCOL_STM || protocol == PROTOCOL_ITM)
		return;
	if (run->flags & RUN_FIRST && run->gap) {
		flow_builder_gap(builder, run->gap, decoder->engine.position);
		if (run->lost)
			mark(decoder, MARK_SKIPPED, 0, run->lost);
	}
	if (!decoder->usable && run->size)
		flow_builder_gap(builder, GAP_NO_METADATA, decoder->engine.position);
}

static void open_run(struct decoder *decoder, const struct run *run)
{
	if (run->flags & RUN_FIRST || run->chunk != decoder->chunk ||
	    run->offset != decoder->next_offset)
		decoder_finish(decoder);
	if (decoder->phase == DECODER_IDLE) {
		start_chunk(decoder, run, 0);
		mark_loss_before(decoder, run);
	}
	lead_in(decoder, run->flags & RUN_LEAD_IN);
	decoder->copied = 0;
}

static void copy_ahead(struct decoder *decoder, const struct portion *portion, uint32_t end)
{
	struct engine *engine = &decoder->engine;
	uint32_t until = (uint32_t)MIN(portion->run->size, MAX(end, decoder->copied + LEAST_COPY));

	trace_window_drop_before(&engine->window, engine->position);
	trace_window_append(&engine->window, portion->bytes + decoder->copied,
			    until - decoder->copied);
	decoder->copied = until;
}

/* Gets ready to decode up to an offset in the run. */
static void load(struct decoder *decoder, const struct portion *portion, uint32_t end)
{
	decoder->next_offset = portion->run->offset + end;
	if (decoder->phase != DECODER_SKIPPING && decoder->copied < end)
		copy_ahead(decoder, portion, end);
}

/* Decodes up to the end of the next piece, which the engine may move on. */
static void decode_piece(struct decoder *decoder, struct piece_ends *ends)
{
	for (;;) {
		if (decoder->phase == DECODER_SEEKING)
			seek(decoder, ends->next->end);
		if (decoder->phase != DECODER_RUNNING || engine_run(&decoder->engine, ends))
			return;
		decoder->phase = DECODER_SEEKING;
	}
}

void decoder_take(struct decoder *decoder, const struct portion *portion)
{
	struct flow_builder *builder = &decoder->engine.builder;
	struct piece_ends ends = { portion->piece_ends,
				   portion->piece_ends + portion->piece_count - 1 };

	if (portion->opens)
		open_run(decoder, portion->run);
	load(decoder, portion, portion->end);
	decode_piece(decoder, &ends);
	while (ends.next != ends.last) {
		flow_builder_pass_time(builder);
		flow_buffer_end_piece(builder->place.buffer);
		ends.next++;
		decode_piece(decoder, &ends);
	}

	/* This dates the pause. Other trace can still be held back, so its pause comes later. */
	if (portion->pauses && decoder->phase == DECODER_RUNNING &&
	    engine_is_prompt(&decoder->engine))
		engine_pause(&decoder->engine);
	else
		flow_builder_pass_time(builder);
	if (portion->closes && portion->run->flags & RUN_LAST)
		end_chunk(decoder, portion->run->flags & RUN_HANDOFF);
	flow_buffer_end_piece(builder->place.buffer);
}

bool decoder_can_split(const struct decoder *decoder)
{
	return decoder->usable && decoder->engine.is_cached && engine_is_prompt(&decoder->engine);
}

struct decoder *decoder_spare(const struct source_record *source)
{
	struct decoder *spare;

	error_free(decoder_open(&spare, source, true));
	return spare;
}

void decoder_warm_up(struct decoder *spare, const struct portion *portion, uint32_t sync)
{
	struct flow_builder *builder = &spare->engine.builder;
	struct piece_end cut = { .end = (uint32_t)portion->run->offset + portion->start };

	if (!portion->start)
		return;
	start_chunk(spare, portion->run, sync);
	builder->kernel_entry = KERNEL_ENTRY_UNKNOWN;
	spare->copied = sync;
	spare->leading_in = portion->run->flags & RUN_LEAD_IN;
	load(spare, portion, portion->start);
	decode_piece(spare, &(struct piece_ends){ &cut, &cut });
	spare->engine.bytes = (struct engine_bytes){ 0 };

	/* What it has guessed so far is compared at the cut. */
	if (builder->kernel_entry == KERNEL_ENTRY_GUESSED)
		builder->kernel_entry = KERNEL_ENTRY_KNOWN;
}

bool decoder_take_over(struct decoder *spare, struct decoder *at_cut, const struct decoder *before)
{
	flow_builder_inherit(&at_cut->engine.builder, &before->engine.builder);
	if (spare->engine.builder.kernel_entry == KERNEL_ENTRY_GUESSED ||
	    at_cut->phase != before->phase ||
	    (before->phase != DECODER_IDLE && !engines_agree(&at_cut->engine, &before->engine)))
		return false;
	flow_builder_inherit(&spare->engine.builder, &before->engine.builder);
	spare->engine.bytes.all += before->engine.bytes.all;
	spare->engine.bytes.slow += before->engine.bytes.slow;
	return true;
}
