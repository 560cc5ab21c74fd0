#include "stream/flow_writer.h"

_Static_assert(sizeof(struct mark) == 16 && sizeof(struct block_definition) == 24,
	       "as in cs-stream(5)");

/* A frame stays in the cache from one stage to the next, and one mark can count all its steps. */
#define FRAME_STEPS ((size_t)UINT16_MAX)
#define FRAME_MARKS 8192

const char *const mark_names[MARK_KIND_COUNT] = {
	[MARK_STEPS] = "steps",
	[MARK_TIME] = "time",
	[MARK_CONTEXT] = "context",
	[MARK_EXCEPTION] = "exception",
	[MARK_EXCEPTION_RETURN] = "exception_return",
	[MARK_PAUSE] = "pause",
	[MARK_GAP] = "gap",
	[MARK_SKIPPED] = "skipped",
	[MARK_NO_PATH] = "no_path",
	[MARK_CYCLES] = "cycles",
	[MARK_EVENT] = "event",
	[MARK_TRANSACTION] = "transaction",
	[MARK_LEAD_IN] = "lead_in",
	[MARK_HANDOFF] = "handoff",
	[MARK_STACK] = "stack",
	[MARK_FRAME] = "frame",
};

void flow_writer_init(struct flow_writer *writer, struct output *out)
{
	*writer = (struct flow_writer){ .out = out };
	writer->steps = xcalloc(FRAME_STEPS + FLOW_STEP_SLACK, sizeof(uint32_t));
}

void flow_writer_free(struct flow_writer *writer)
{
	vec_free(&writer->blocks);
	vec_free(&writer->marks);
	free(writer->steps);
}

/* Most programs run few enough blocks for 16-bit steps, which halves the traffic in the pipe. */
static uint32_t step_size(uint32_t block_count)
{
	return block_count <= UINT16_MAX / 2 ? sizeof(uint16_t) : sizeof(uint32_t);
}

static void flush_blocks(struct flow_writer *writer)
{
	if (writer->blocks.count)
		frame_write(writer->out, FRAME_BLOCKS,
			    &(struct bytes){ writer->blocks.items, writer->blocks.count }, 1);
	writer->blocks.count = 0;
}

void flow_flush(struct flow_writer *writer)
{
	struct flow_header header = { .mark_count = (uint32_t)writer->marks.count,
				      .step_count = (uint32_t)writer->step_count,
				      .step_size = step_size(writer->block_count) };
	struct bytes parts[] = {
		{ (const void *)&header, sizeof(header) },
		{ (const void *)writer->marks.items, header.mark_count * sizeof(struct mark) },
		{ writer->steps, writer->step_count * header.step_size },
	};

	flush_blocks(writer);
	if (header.mark_count)
		frame_write(writer->out, FRAME_FLOW, parts, ARRAY_SIZE(parts));
	writer->marks.count = writer->step_count = 0;
}

void flow_set_block_count(struct flow_writer *writer, uint32_t count)
{
	if (step_size(count) != step_size(writer->block_count))
		flow_flush(writer);
	writer->block_count = count;
}

void flow_write_block(struct flow_writer *writer, const struct block_definition *block,
		      const uint8_t *code)
{
	static const uint8_t zeros[FRAME_ALIGNMENT];

	vec_append(&writer->blocks, block, sizeof(*block));
	if (block->flags & BLOCK_HAS_CODE) {
		vec_append(&writer->blocks, code, block->size);
		vec_append(&writer->blocks, zeros, frame_padding(block->size));
	}
	flow_set_block_count(writer, writer->block_count + 1);
	if (writer->blocks.count >= OUTPUT_BUFFER)
		flush_blocks(writer);
}

void flow_write_reset(struct flow_writer *writer)
{
	flow_flush(writer);
	frame_write(writer->out, FRAME_RESET, NULL, 0);
	writer->block_count = 0;
}

void flow_write_mark(struct flow_writer *writer, struct mark mark)
{
	if (unlikely(writer->marks.count == FRAME_MARKS))
		flow_flush(writer);
	mark.steps = 0;
	vec_push(&writer->marks, mark);
}

/* Whole groups, so that the compiler uses vectors and a short piece takes no branch. */
static void store_narrow(uint16_t *restrict to, const uint32_t *restrict steps, size_t count)
{
	for (size_t group = 0; group < count; group += FLOW_STEP_SLACK)
		for (size_t i = 0; i < FLOW_STEP_SLACK; i++)
			to[group + i] = (uint16_t)steps[group + i];
}

/* Puts them after the last mark. There must be room. */
static inline void store_steps(struct flow_writer *writer, const uint32_t *steps, size_t count)
{
	if (step_size(writer->block_count) == sizeof(uint16_t))
		store_narrow((uint16_t *)writer->steps + writer->step_count, steps, count);
	else
		memcpy((uint32_t *)writer->steps + writer->step_count, steps,
		       count * sizeof(*steps));
	writer->step_count += count;
}

void flow_write_steps(struct flow_writer *writer, uint16_t source, const uint32_t *steps,
		      size_t count)
{
	while (count) {
		if (unlikely(writer->step_count == FRAME_STEPS))
			flow_flush(writer);
		if (unlikely(!writer->marks.count || vec_last(&writer->marks)->source != source))
			flow_write_mark(writer,
					(struct mark){ .kind = MARK_STEPS, .source = source });

		size_t taken = MIN(count, FRAME_STEPS - writer->step_count);
		struct mark *mark = vec_last(&writer->marks);

		store_steps(writer, steps, taken);
		mark->steps = (uint16_t)(mark->steps + taken);
		steps += taken;
		count -= taken;
	}
}
