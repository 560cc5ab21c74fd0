#include "decode/engine/decoder.h"

#define ETM3_SYNC_SIZE 6
#define TRBE_PADDING 0x70

/* A run goes on the tape in parts that stay in the cache, and far enough ahead to judge a sync. */
#define COPY_SIZE (32 * KIB)
#define LOOKAHEAD 256

struct decoder *decoder_new(const struct source_record *source, bool may_cache)
{
	struct decoder *decoder = xcalloc(1, sizeof(*decoder));

	engine_init(&decoder->engine, source, may_cache);
	return decoder;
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

struct error *decoder_check(struct decoder *decoder)
{
	struct error *error = source_traces_instructions(source_of(decoder))
				      ? engine_check(&decoder->engine)
				      : NULL;

	decoder->usable = decoder->engine.opencsd;
	return error;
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
	const uint8_t *bytes = trace_window_at(&decoder->engine.window, decoder->position);

	for (uint32_t i = 0; i < size && !builder->state.skipping; i++)
		if (bytes[i] && bytes[i] != TRBE_PADDING)
			flow_builder_gap(builder, GAP_UNSYNCED, decoder->position + i);
	decoder->position += (uint32_t)size;
}

static void seek(struct decoder *decoder, uint32_t end)
{
	static const uint8_t longest[ETM4_SYNC_SIZE] = { [ETM4_SYNC_SIZE - 1] = 0x80 };
	size_t size = source_is_etm4(source_of(decoder)) ? ETM4_SYNC_SIZE : ETM3_SYNC_SIZE;
	struct bytes bytes = trace_window_between(&decoder->engine.window, decoder->position, end);
	const uint8_t *sync =
		memmem(bytes.data, bytes.size, longest + sizeof(longest) - size, size);

	skip_unsynced(decoder, sync ? (size_t)(sync - bytes.data)
				    : subtract_saturating(bytes.size, size - 1));
	if (!sync)
		return;
	flow_builder_stop_skipping(&decoder->engine.builder, decoder->position);
	engine_start(&decoder->engine, decoder->position);
	decoder->stance = STANCE_DECODING;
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

	if (decoder->stance == STANCE_SEEKING)
		skip_unsynced(decoder, end - decoder->position);
	if (decoder->stance == STANCE_DECODING && !hands_off)
		engine_finish(&decoder->engine);
	flow_builder_stop_skipping(builder, end);
	lead_in(decoder, false);
	if (hands_off)
		mark(decoder, MARK_HANDOFF, 0, 0);
	else
		flow_builder_pause(builder);
	decoder->stance = STANCE_IDLE;
}

void decoder_finish(struct decoder *decoder)
{
	if (decoder->stance != STANCE_IDLE)
		end_chunk(decoder, false);
}

static void start_chunk(struct decoder *decoder, const struct run *run, uint32_t skipped)
{
	struct engine *engine = &decoder->engine;

	decoder->chunk = run->chunk;
	decoder->position = engine->window.first = (uint32_t)run->offset + skipped;
	decoder->stance = decoder->usable ? STANCE_SEEKING : STANCE_SKIPPING;
	engine->window.bytes.count = 0;
	trace_window_append(&engine->window, NULL, 0);
	flow_builder_start_chunk(&engine->builder, run->tid, decoder->position);
	flow_builder_look(&engine->builder);
}

static void mark_loss_before(struct decoder *decoder, const struct run *run)
{
	struct flow_builder *builder = &decoder->engine.builder;
	uint8_t protocol = source_of(decoder)->protocol;

	if (protocol == PROTOCOL_STM || protocol == PROTOCOL_ITM)
		return;
	if (run->flags & RUN_FIRST && run->gap) {
		flow_builder_gap(builder, run->gap, decoder->position);
		if (run->lost)
			mark(decoder, MARK_SKIPPED, 0, run->lost);
	}
	if (!decoder->usable && run->size)
		flow_builder_gap(builder, GAP_NO_METADATA, decoder->position);
}

static void open_run(struct decoder *decoder, const struct run *run)
{
	if (run->flags & RUN_FIRST || run->chunk != decoder->chunk ||
	    run->offset != decoder->next_offset)
		decoder_finish(decoder);
	if (decoder->stance == STANCE_IDLE) {
		start_chunk(decoder, run, 0);
		mark_loss_before(decoder, run);
	}
	lead_in(decoder, run->flags & RUN_LEAD_IN);
	decoder->copied = 0;
}

static void copy_ahead(struct decoder *decoder, const struct portion *portion, uint32_t end)
{
	struct engine *engine = &decoder->engine;
	uint32_t until = (uint32_t)MIN(portion->run->size, end + COPY_SIZE);

	trace_window_drop_before(&engine->window, decoder->stance == STANCE_DECODING
							  ? engine_oldest(engine)
							  : decoder->position);
	trace_window_append(&engine->window, portion->bytes + decoder->copied,
			    until - decoder->copied);
	decoder->copied = until;
}

/* Gets ready to decode up to an offset in the run. */
static void load(struct decoder *decoder, const struct portion *portion, uint32_t end)
{
	decoder->next_offset = portion->run->offset + end;
	if (decoder->stance != STANCE_SKIPPING &&
	    decoder->copied < MIN(portion->run->size, end + LOOKAHEAD))
		copy_ahead(decoder, portion, end);
}

static void reach_stop(struct decoder *decoder, struct piece_ends *ends)
{
	if (decoder->stance == STANCE_SEEKING)
		seek(decoder, ends->next->end);
	if (decoder->stance == STANCE_DECODING)
		engine_run(&decoder->engine, ends);
}

void decoder_take(struct decoder *decoder, const struct portion *portion)
{
	struct flow_builder *builder = &decoder->engine.builder;
	struct piece_ends ends = { portion->piece_ends,
				   portion->piece_ends + portion->piece_count - 1 };

	if (portion->opens)
		open_run(decoder, portion->run);
	load(decoder, portion, portion->end);
	reach_stop(decoder, &ends);
	while (ends.next != ends.last) {
		flow_builder_pass_time(builder);
		ends.next++->length = flow_buffer_length(builder->place.buffer);
		reach_stop(decoder, &ends);
	}

	/* This dates the pause. Other trace can still be held back, so its pause comes later. */
	if (portion->pauses && cached_suits(source_of(decoder)))
		flow_builder_pause(builder);
	else
		flow_builder_pass_time(builder);
	if (portion->closes && portion->run->flags & RUN_LAST)
		end_chunk(decoder, portion->run->flags & RUN_HANDOFF);
	ends.last->length = flow_buffer_length(builder->place.buffer);
}

bool decoder_can_split(const struct decoder *decoder)
{
	return decoder->usable && decoder->engine.may_cache;
}

struct decoder *decoder_spare(const struct decoder *like)
{
	struct decoder *spare = decoder_new(source_of(like), like->engine.may_cache);

	spare->usable = like->usable;
	return spare;
}

void decoder_warm_up(struct decoder *spare, const struct portion *portion, uint32_t sync)
{
	struct piece_end stop = { .end = (uint32_t)portion->run->offset + portion->start };

	start_chunk(spare, portion->run, sync);
	spare->copied = sync;
	spare->leading_in = portion->run->flags & RUN_LEAD_IN;
	load(spare, portion, portion->start);
	reach_stop(spare, &(struct piece_ends){ &stop, &stop });
	spare->engine.bytes = (struct engine_bytes){ 0 };
}
