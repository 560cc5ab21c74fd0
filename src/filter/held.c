#include "filter/held.h"

/* The output's dictionary is reset well within what a reader accepts. */
#define CODE_LIMIT (64 * MIB)
#define SPANS_PER_FRAME (MIB / sizeof(struct span))

struct held_block {
	struct held held;
	struct block_definition definition;
	struct region_record region; /* with no ID */
	uint32_t span_count;
	struct span spans[]; /* and then the code */
};

struct held_task {
	struct held held;
	struct task_record record;
	char comm[];
};

struct output_region {
	struct region_record key;
	uint32_t id;
};

void holdings_init(struct holdings *holdings, const struct catalog *catalog)
{
	*holdings = (struct holdings){ .catalog = catalog,
				       .regions = TABLE(struct output_region, key) };
}

void holdings_forget_blocks(struct holdings *holdings)
{
	vec_each(held, &holdings->blocks)
		held_release(*held);
	holdings->blocks.count = 0;
}

void holdings_forget_task(struct holdings *holdings, uint32_t id)
{
	if (id < holdings->tasks.count) {
		held_release(holdings->tasks.items[id]);
		holdings->tasks.items[id] = NULL;
	}
}

void holdings_free(struct holdings *holdings)
{
	holdings_forget_blocks(holdings);
	vec_each(held, &holdings->tasks)
		held_release(*held);
	vec_free(&holdings->blocks);
	vec_free(&holdings->tasks);
	vec_free(&holdings->defined);
	vec_free(&holdings->spans);
	table_free(&holdings->regions);
}

static size_t code_size(const struct block_definition *definition)
{
	return definition->flags & BLOCK_HAS_CODE ? definition->size : 0;
}

static struct held *copy_block(const struct catalog *catalog, const struct block *block)
{
	struct block_definition definition = { block->address, block->region,	block->size,
					       block->count,   block->isa,	block->kind,
					       block->flags,   block->last_size };
	size_t spans_size = block->span_count * sizeof(struct span);
	struct held_block *copy = xcalloc(1, sizeof(*copy) + spans_size + code_size(&definition));

	copy->held.references = 1;
	copy->definition = definition;
	copy->region = catalog->regions.items[block->region];
	copy->region.id = 0;
	copy->span_count = block->span_count;
	if (spans_size)
		memcpy(copy->spans, &catalog->spans.items[block->first_span], spans_size);
	if (code_size(&definition))
		memcpy(copy->spans + copy->span_count, block_code(catalog, block), block->size);
	return &copy->held;
}

struct held *hold_block(struct holdings *holdings, uint32_t id)
{
	struct held **held = vec_at(&holdings->blocks, id);

	if (unlikely(!*held)) {
		if (!id)
			return NULL;
		*held = copy_block(holdings->catalog, &holdings->catalog->blocks.items[id]);
	}
	(*held)->references++;
	return *held;
}

static struct held *copy_task(const struct task_record *task)
{
	size_t comm_size = strlen(task->comm) + 1;
	struct held_task *copy = xcalloc(1, sizeof(*copy) + comm_size);

	copy->held.references = 1;
	copy->record = *task;
	copy->record.comm = memcpy(copy->comm, task->comm, comm_size);
	return &copy->held;
}

struct held *hold_task(struct holdings *holdings, uint32_t id)
{
	struct held **held = vec_at(&holdings->tasks, id);

	if (unlikely(!*held)) {
		if (!id)
			return NULL;
		*held = copy_task(&holdings->catalog->tasks.items[id]);
	}
	(*held)->references++;
	return *held;
}

void holdings_begin_batch(struct holdings *holdings, struct flow_writer *writer)
{
	flow_flush(writer);
	if (holdings->defined.count + HELD_BATCH < MAX_BLOCKS && holdings->code_size < CODE_LIMIT)
		return;
	flow_write_reset(writer);
	vec_each(held, &holdings->defined)
		(*held)->id = 0;
	holdings->defined.count = holdings->code_size = 0;
	table_free(&holdings->regions);
}

static uint32_t define_region(struct holdings *holdings, struct region_record record,
			      struct output *out)
{
	struct output_region *region = table_get(&holdings->regions, &record);

	if (!region->id) {
		record.id = region->id = (uint32_t)holdings->regions.count;
		RECORD_WRITE(out, FRAME_REGION, region, record);
	}
	return region->id;
}

void holdings_define_block(struct holdings *holdings, struct held *held, struct flow_writer *writer)
{
	const struct held_block *block = (const struct held_block *)held;

	if (!held || held->id)
		return;

	struct block_definition definition = block->definition;

	if (definition.region)
		definition.region = define_region(holdings, block->region, writer->out);
	flow_write_block(writer, &definition, (const uint8_t *)(block->spans + block->span_count));
	holdings->code_size += code_size(&definition);
	vec_push(&holdings->defined, held);
	held->id = (uint32_t)holdings->defined.count;
	for (size_t i = 0; i < block->span_count; i++) {
		vec_push(&holdings->spans, block->spans[i]);
		vec_last(&holdings->spans)->block = held->id;
	}
}

void holdings_define_task(struct holdings *holdings, struct held *held, struct flow_writer *writer)
{
	struct held_task *task = (struct held_task *)held;

	if (!held || held->id)
		return;
	task->record.id = held->id = ++holdings->task_count;
	RECORD_WRITE(writer->out, FRAME_TASK, task, task->record);
}

void holdings_end_batch(struct holdings *holdings, struct flow_writer *writer)
{
	flow_flush(writer);
	for (size_t first = 0; first < holdings->spans.count; first += SPANS_PER_FRAME) {
		size_t count = MIN(holdings->spans.count - first, SPANS_PER_FRAME);
		struct bytes spans = { (const uint8_t *)&holdings->spans.items[first],
				       count * sizeof(struct span) };

		frame_write(writer->out, FRAME_SPANS, &spans, 1);
	}
	holdings->spans.count = 0;
}
