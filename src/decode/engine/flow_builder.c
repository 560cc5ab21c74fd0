/* The part of the flow builder that writes steps and marks. */
#include "decode/engine/flow_builder.h"

#include "etm/exception.h"

_Static_assert(sizeof(struct flow_builder_state) == 64, "no padding");

void flow_builder_init(struct flow_builder *builder, const struct source_record *source)
{
	struct etm4_grammar grammar;

	etm4_grammar_init(&grammar, source);
	*builder = (struct flow_builder){
		.viewpoint = { .source = source, .dialect = dialect_of(source) },
		.wide_vmid = grammar.vmid_size == sizeof(int32_t),
	};
	flow_builder_start_chunk(builder, NONE, 0);
}

void flow_builder_start_chunk(struct flow_builder *builder, int32_t tid, uint32_t index)
{
	flow_builder_use_kernel_entry(builder, false);
	builder->chunk_tid = tid;
	builder->chunk_start = index;
	builder->state = (struct flow_builder_state){
		.traced_tid = NONE,
		.entering = true,
		.host_at_el2 = source_has_tid_in_vmid(builder->viewpoint.source),
	};
}

void flow_builder_inherit(struct flow_builder *builder, const struct flow_builder *before)
{
	if (builder->kernel_entry != KERNEL_ENTRY_UNKNOWN)
		return;
	builder->state.entered_tid = before->state.entered_tid;
	builder->state.interrupted |= before->state.interrupted;
	builder->kernel_entry = KERNEL_ENTRY_KNOWN;
}

static const struct known_block *block_of(const struct flow_builder *builder, uint32_t id)
{
	return block_cache_block(builder->place.block_cache, id);
}

void flow_builder_mark(struct flow_builder *builder, struct mark mark)
{
	mark.source = builder->viewpoint.source->id;
	flow_buffer_add_mark(builder->place.buffer, mark);
}

static void show_context(struct flow_builder *builder)
{
	struct flow_builder_state *state = &builder->state;

	if (state->has_shown && state->shown_value == builder->context_value &&
	    state->shown_context == state->context)
		return;
	state->has_shown = true;
	state->shown_value = builder->context_value;
	state->shown_context = state->context;
	flow_builder_mark(builder, (struct mark){ .kind = MARK_CONTEXT,
						  .detail = state->context,
						  .value = builder->context_value });
}

static void break_flow(struct flow_builder *builder, struct mark mark)
{
	flow_builder_mark(builder, mark);
	builder->state.running = builder->state.sequential = false;
	builder->state.next_address = 0;
}

void flow_builder_stop_skipping(struct flow_builder *builder, uint32_t index)
{
	struct flow_builder_state *state = &builder->state;

	if (state->skipping && (int32_t)(index - state->gap_index) > 0)
		flow_builder_mark(builder, (struct mark){ .kind = MARK_SKIPPED,
							  .value = index - state->gap_index });
	if (state->skipping)
		builder->chunk_start = index;
	state->skipping = false;
	state->gap_index = 0;
}

static void start_skipping(struct flow_builder *builder, enum gap reason, uint32_t location,
			   uint32_t index)
{
	flow_builder_stop_skipping(builder, index);
	break_flow(builder,
		   (struct mark){ .kind = MARK_GAP, .detail = (uint8_t)reason, .value = location });
	builder->state.skipping = true;
	builder->state.gap_index = index;
}

void flow_builder_gap(struct flow_builder *builder, enum gap reason, uint32_t index)
{
	start_skipping(builder, reason, 0, index);
	builder->state.entering = true;
}

static void mark_unreadable(struct flow_builder *builder, uint32_t location, uint32_t index)
{
	enum gap reason = block_of(builder, location)->ambiguous ? GAP_AMBIGUOUS : GAP_UNREADABLE;

	/* A chunk that yields nothing is lost whole, with the packets that start it. */
	if (!builder->state.has_shown && !builder->state.skipping)
		index = builder->chunk_start;
	flow_builder_stop_skipping(builder, index);
	show_context(builder);
	start_skipping(builder, reason, location, index);
}

static void pause_at(struct flow_builder *builder, uint32_t location)
{
	if (builder->state.running)
		break_flow(builder, (struct mark){ .kind = MARK_PAUSE, .value = location });
	builder->state.entering = true;
}

void flow_builder_pause(struct flow_builder *builder)
{
	pause_at(builder, 0);
}

void flow_builder_note_step(struct flow_builder *builder, uint32_t step)
{
	builder->state.sequential = !step_taken(step);
	builder->state.next_address = block_end(block_of(builder, step_block(step)));
}

static bool take_step(struct flow_builder *builder, uint32_t step, uint32_t index)
{
	const struct known_block *block = block_of(builder, step_block(step));
	struct flow_builder_state *state = &builder->state;

	/* The block cache is full. */
	if (!step_block(step)) {
		mark_unreadable(builder, 0, index);
		return false;
	}
	flow_builder_stop_skipping(builder, index);
	if (state->sequential && state->next_address != block->definition.address)
		break_flow(builder, (struct mark){ .kind = MARK_GAP, .detail = GAP_IMPOSSIBLE });
	show_context(builder);
	flow_buffer_add_step(builder->place.buffer, step);
	state->running = true;
	flow_builder_note_step(builder, step);
	if (!block->must_branch || step_taken(step))
		return true;
	start_skipping(builder, GAP_IMPOSSIBLE, 0, index);
	return false;
}

/* The address cache saves the block cache's lock. Ranges from one address get keys of their own. */
static uint32_t define_range(struct flow_builder *builder, const struct block_definition *range)
{
	struct address_cache *cache = builder->place.cache;
	uint32_t view = builder->view_number + 1;
	uint64_t key = range->address + range->size * UINT64_C(0x9e3779b1);
	uint32_t id = (uint32_t)address_cache_find(cache, view, key);
	const struct block_definition *known = &block_of(builder, id)->definition;

	if (id && known->address == range->address && known->isa == range->isa &&
	    known->kind == range->kind)
		return id;
	id = block_cache_define(builder->place.block_cache, &builder->viewpoint, *range);
	address_cache_store(cache, view, key, (int32_t)id);
	return id;
}

/* A location's instruction set serves only to see whether an SVC comes before it. */
static uint32_t define_location(struct flow_builder *builder, const struct element *element)
{
	uint8_t isa = builder->state.is_64_bit ? ISA_A64 : ISA_A32;

	return define_range(builder,
			    &(struct block_definition){ .address = element->value, .isa = isa });
}

/* An instruction that faults is in no step, so its location is a block that holds it. */
static uint32_t define_fault(struct flow_builder *builder, const struct element *element)
{
	uint8_t code[4];
	size_t size = memory_fetch(builder->place.block_cache->memory, &builder->viewpoint.view,
				   &builder->extent, element->value, code, sizeof(code));

	if (size < sizeof(code))
		return define_location(builder, element);
	if (element->isa == ISA_T32 && !t32_is_wide(load16(code)))
		size = 2;
	return define_range(builder, &(struct block_definition){ .address = element->value,
								 .size = (uint32_t)size,
								 .count = 1,
								 .isa = (uint8_t)element->isa,
								 .last_size = (uint8_t)size });
}

static void take_exception(struct flow_builder *builder, const struct element *element)
{
	struct flow_builder_state *state = &builder->state;
	const struct source_record *source = builder->viewpoint.source;
	enum exception_class class = exception_class_of(source, element->number, true);
	bool in_kernel = state->context & CONTEXT_LEVEL;
	uint32_t location = 0;

	if (element->has_address)
		location = class == EXCEPTION_FAULT ? define_fault(builder, element)
						    : define_location(builder, element);
	if (in_kernel && !(block_of(builder, location)->definition.flags & BLOCK_AFTER_SYSCALL))
		class = exception_class_of(source, element->number, false);
	show_context(builder);
	flow_builder_mark(builder, (struct mark){ .kind = MARK_EXCEPTION,
						  .detail = (uint8_t) class,
						  .number = element->number,
						  .value = location });
	if (!in_kernel) {
		flow_builder_use_kernel_entry(builder, true);
		state->interrupted = class != EXCEPTION_SYSCALL;
	}
	state->running = state->entering = true;
	state->sequential = false;
}

bool flow_builder_element(struct flow_builder *builder, const struct element *element)
{
	const struct flow_builder_state *state = &builder->state;

	switch (element->kind) {
	case ELEMENT_RANGE: {
		/* OpenCSD's decoder may have had the code, or read it before it told of a pause. */
		flow_builder_reach(builder, element->block.address);

		uint32_t id = element->id ?: define_range(builder, &element->block);

		return take_step(builder, id << 1 | element->taken, element->index);
	}
	case ELEMENT_NO_PATH:
		show_context(builder);
		break_flow(builder, (struct mark){ .kind = MARK_NO_PATH, .value = element->value });
		break;
	case ELEMENT_UNREADABLE:
		flow_builder_reach(builder, element->value);
		mark_unreadable(builder, define_location(builder, element), element->index);
		break;
	case ELEMENT_CONTEXT:
		flow_builder_take_context(builder, &element->context);
		break;
	case ELEMENT_EXCEPTION:
		take_exception(builder, element);
		break;
	case ELEMENT_EXCEPTION_RETURN:
		if (state->running)
			flow_builder_mark(builder, (struct mark){ .kind = MARK_EXCEPTION_RETURN });
		break;
	case ELEMENT_PAUSE:
		pause_at(builder, element->has_address && state->running && !state->sequential
					  ? define_location(builder, element)
					  : 0);
		break;
	case ELEMENT_NO_ADDRESS:
		if (state->running)
			start_skipping(builder, element->number, 0, element->index);
		break;
	case ELEMENT_LOST:
		flow_builder_gap(builder, element->number, element->index);
		break;
	case ELEMENT_CYCLES:
		flow_builder_mark(builder,
				  (struct mark){ .kind = MARK_CYCLES, .value = element->value });
		break;
	case ELEMENT_EVENT:
		flow_builder_mark(builder,
				  (struct mark){ .kind = MARK_EVENT, .number = element->number });
		break;
	case ELEMENT_TRANSACTION:
		/* A failed transaction goes back to its start, by no branch. */
		if (element->number == TRANSACTION_FAIL)
			flow_builder_pause(builder);
		flow_builder_mark(builder, (struct mark){ .kind = MARK_TRANSACTION,
							  .detail = (uint8_t)element->number });
		break;
	}
	return true;
}
