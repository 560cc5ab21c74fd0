#include "filter/filter_writer.h"

#define SPANS_PER_FRAME (MIB / sizeof(struct span))

struct written_region {
	struct region_record key; /* with no ID */
	uint32_t id;
};

/* A block of the output that stands for one instruction of the input, or for its address. */
struct written_place {
	struct written_place_key {
		struct place place;
		uint64_t is_instruction;
	} key;
	uint32_t id;
};

void filter_writer_init(struct filter_writer *writer, const struct catalog *catalog,
			struct output *out)
{
	*writer = (struct filter_writer){ .catalog = catalog,
					  .regions = TABLE(struct written_region, key),
					  .places = TABLE(struct written_place, key) };
	flow_writer_init(&writer->flow, out);
}

void filter_writer_finish(struct filter_writer *writer)
{
	flow_flush(&writer->flow);
	flow_writer_free(&writer->flow);
	vec_free(&writer->contexts);
	vec_free(&writer->block_ids);
	table_free(&writer->regions);
	table_free(&writer->places);
	vec_free(&writer->spans);
	vec_free(&writer->steps);
}

void filter_write_context(struct filter_writer *writer, const struct track *track, uint64_t time)
{
	struct mark *written = vec_at(&writer->contexts, track->source);
	struct mark context = { .kind = MARK_CONTEXT,
				.detail = track->context,
				.source = track->source,
				.value = context_value(track->task, track->tid) };

	if (memcmp(written, &context, sizeof(context)) != 0)
		flow_write_mark(&writer->flow, *written = context);
	if (time > writer->time) {
		writer->time = time;
		flow_write_mark(&writer->flow, (struct mark){ .kind = MARK_TIME,
							      .source = track->source,
							      .value = writer->time });
	}
}

static uint32_t define_region(struct filter_writer *writer, struct region_record record)
{
	if (!record.id)
		return 0;
	record.id = 0;

	struct written_region *region = table_get(&writer->regions, &record);

	if (!region->id) {
		record.id = region->id = (uint32_t)writer->regions.count;
		RECORD_WRITE(writer->flow.out, FRAME_REGION, region, record);
	}
	return region->id;
}

/* The ID can be used after flush_definitions(). */
static uint32_t define_block(struct filter_writer *writer, uint32_t input_id)
{
	const struct catalog *catalog = writer->catalog;
	const struct block *block = &catalog->blocks.items[input_id];
	struct block_definition definition = {
		.address = block->address,
		.region = define_region(writer, catalog->regions.items[block->region]),
		.size = block->size,
		.count = block->count,
		.isa = block->isa,
		.kind = block->kind,
		.flags = block->flags,
		.last_size = block->last_size,
	};

	flow_write_block(&writer->flow, &definition, block_code(catalog, block));
	writer->block_count++;
	for (size_t i = 0; i < block->span_count; i++) {
		vec_push(&writer->spans, catalog->spans.items[block->first_span + i]);
		vec_last(&writer->spans)->block = writer->block_count;
	}
	return writer->block_count;
}

static uint32_t define_place(struct filter_writer *writer, struct place place, bool is_instruction)
{
	if (!place_is_known(place))
		return 0;

	const struct catalog *catalog = writer->catalog;
	struct written_place *written =
		table_get(&writer->places, &(struct written_place_key){ place, is_instruction });

	if (written->id)
		return written->id;

	const struct block *block = place_block(catalog, place);
	struct site site = place_site(catalog, place);
	uint8_t size = is_instruction ? block->last_size : 0;
	struct block_definition definition = {
		.address = site.address,
		.region = define_region(writer, place.kept ? place.kept->region
							   : catalog->regions.items[block->region]),
		.size = size,
		.count = !!size,
		.isa = site.isa,
		.last_size = size,
	};

	flow_write_block(&writer->flow, &definition, NULL);
	written->id = ++writer->block_count;
	if (catalog->stages & STAGE_SYMBOLIZE)
		vec_push(&writer->spans,
			 (struct span){ written->id, 0, site.names.symbol, site.names.line });
	return written->id;
}

/* The output has blocks that the input has not, so its dictionary can fill up first. */
static void make_room(struct filter_writer *writer, size_t blocks)
{
	if (unlikely(writer->block_count + blocks > MAX_BLOCKS))
		filter_write_reset(writer);
}

static inline uint32_t output_id(struct filter_writer *writer, uint32_t input_id)
{
	uint32_t *id = vec_at(&writer->block_ids, input_id);

	if (unlikely(!*id) && input_id)
		*id = define_block(writer, input_id);
	return *id;
}

/* Spans come after their blocks, and before the flow that uses those. */
static void flush_definitions(struct filter_writer *writer)
{
	if (likely(!writer->spans.count))
		return;
	flow_flush(&writer->flow);
	for (size_t first = 0; first < writer->spans.count; first += SPANS_PER_FRAME) {
		size_t count = MIN(writer->spans.count - first, SPANS_PER_FRAME);
		struct bytes spans = { (const uint8_t *)&writer->spans.items[first],
				       count * sizeof(struct span) };

		frame_write(writer->flow.out, FRAME_SPANS, &spans, 1);
	}
	writer->spans.count = 0;
}

void filter_write_steps(struct filter_writer *writer, uint16_t source, const uint32_t *steps,
			size_t count)
{
	uint32_t *written = vec_reserve(&writer->steps, count + FLOW_STEP_SLACK);

	make_room(writer, count);
	for (size_t i = 0; i < count; i++)
		written[i] = output_id(writer, step_block(steps[i])) << 1 | step_taken(steps[i]);
	flush_definitions(writer);
	flow_write_steps(&writer->flow, source, written, count);
}

void filter_write_mark(struct filter_writer *writer, struct mark mark)
{
	if (mark.kind == MARK_EXCEPTION || mark.kind == MARK_GAP || mark.kind == MARK_PAUSE) {
		make_room(writer, 1);
		mark.value = output_id(writer, (uint32_t)mark.value);
		flush_definitions(writer);
	}
	flow_write_mark(&writer->flow, mark);
}

static void write_stack_frame(struct filter_writer *writer, const struct stack *stack,
			      const struct stack_frame *frame)
{
	bool begins = frame->number && frame->start.instructions == stack->clock.instructions;

	/* The return address follows a call, and is the very place that an exception left. */
	bool caller_ran =
		frame->return_address != place_site(writer->catalog, frame->caller).address;

	make_room(writer, 2);

	uint64_t caller = define_place(writer, frame->caller, caller_ran);
	uint32_t entered = define_place(writer, frame->entered, false);

	flush_definitions(writer);
	flow_write_mark(&writer->flow,
			(struct mark){ .kind = MARK_FRAME,
				       .detail = frame->origin,
				       .source = stack->source,
				       .number = (uint16_t)(frame->level << FRAME_MARK_LEVEL_SHIFT |
							    (begins ? FRAME_MARK_BEGINS : 0)),
				       .value = caller << 32 | entered });
}

void filter_write_stack(struct filter_writer *writer, const struct stack *stack, size_t first)
{
	const struct stack_frame *frames = stack->frames.items;

	flow_write_mark(&writer->flow,
			(struct mark){ .kind = MARK_STACK,
				       .source = stack->source,
				       .value = first ? frames[first - 1].depth : 0 });
	for (size_t i = first; i < stack->frames.count; i++)
		if (frames[i].entry < ENTRY_PART)
			write_stack_frame(writer, stack, &frames[i]);
}

void filter_write_frame(struct filter_writer *writer, const struct frame *frame)
{
	flow_flush(&writer->flow);
	frame_copy(writer->flow.out, frame);

	/* A context mark takes the task's definition of its moment. */
	if (frame->type == FRAME_TASK)
		writer->contexts.count = 0;
}

void filter_write_reset(struct filter_writer *writer)
{
	if (writer->block_count)
		flow_write_reset(&writer->flow);
	writer->block_ids.count = writer->block_count = 0;
	table_free(&writer->regions);
	table_free(&writer->places);
}

void filter_writer_restart(struct filter_writer *writer)
{
	flow_flush(&writer->flow);
	filter_write_reset(writer);
	writer->contexts.count = writer->time = 0;
}
