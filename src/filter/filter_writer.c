#include "filter/filter_writer.h"

#define SPANS_PER_FRAME (MIB / sizeof(struct span))

struct written_region {
	struct region_record key; /* with no ID */
	uint32_t id;
};

void filter_writer_init(struct filter_writer *writer, const struct flow_reader *reader,
			struct output *out)
{
	*writer = (struct filter_writer){ .reader = reader,
					  .regions = TABLE(struct written_region, key) };
	flow_writer_init(&writer->flow, out);
}

void filter_writer_finish(struct filter_writer *writer)
{
	flow_flush(&writer->flow);
	flow_writer_free(&writer->flow);
	vec_free(&writer->contexts);
	vec_free(&writer->block_ids);
	table_free(&writer->regions);
	vec_free(&writer->spans);
	vec_free(&writer->steps);
}

void filter_write_context(struct filter_writer *writer, const struct track *track)
{
	struct mark *written = vec_at(&writer->contexts, track->source);
	struct mark context = { .kind = MARK_CONTEXT,
				.detail = track->context,
				.source = track->source,
				.value = context_value(track->task, track->tid) };

	if (memcmp(written, &context, sizeof(context)) != 0)
		flow_write_mark(&writer->flow, *written = context);
	if (writer->reader->time > writer->time) {
		writer->time = writer->reader->time;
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
	const struct catalog *catalog = &writer->reader->catalog;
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

	for (size_t i = 0; i < count; i++)
		written[i] = output_id(writer, step_block(steps[i])) << 1 | step_taken(steps[i]);
	flush_definitions(writer);
	flow_write_steps(&writer->flow, source, written, count);
}

void filter_write_mark(struct filter_writer *writer, struct mark mark)
{
	if (mark.kind == MARK_EXCEPTION || mark.kind == MARK_GAP || mark.kind == MARK_PAUSE) {
		mark.value = output_id(writer, (uint32_t)mark.value);
		flush_definitions(writer);
	}
	flow_write_mark(&writer->flow, mark);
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
}

void filter_writer_restart(struct filter_writer *writer)
{
	flow_flush(&writer->flow);
	filter_write_reset(writer);
	writer->contexts.count = writer->time = 0;
}
