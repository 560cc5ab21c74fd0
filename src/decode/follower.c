/* The half of a follower that writes steps and marks. */
#include "decode/follower.h"

#include "etm/exception.h"

static const struct mark impossible = { .kind = MARK_GAP, .detail = GAP_IMPOSSIBLE };

_Static_assert(sizeof(struct follower_state) == 40, "no padding");

void follower_init(struct follower *follower, const struct source_record *source)
{
	struct etm4_grammar grammar;

	etm4_grammar_init(&grammar, source);
	*follower = (struct follower){
		.viewpoint = { .source = source, .dialect = dialect_of(source) },
		.wide_vmid = grammar.vmid_size == sizeof(int32_t),
	};
	follower_start_chunk(follower, NONE, 0);
}

void follower_start_chunk(struct follower *follower, int32_t tid, uint32_t index)
{
	follower->chunk_tid = tid;
	follower->chunk_start = index;
	follower->state = (struct follower_state){
		.traced_tid = NONE,
		.entering = true,
		.host_at_el2 = source_has_tid_in_vmid(follower->viewpoint.source),
	};
}

static const struct known_block *block_of(const struct follower *follower, uint32_t id)
{
	return &follower->place.dictionary->blocks[id];
}

void follower_mark(struct follower *follower, struct mark mark)
{
	struct trail *trail = follower->place.trail;

	mark.source = follower->viewpoint.source->id;
	vec_push(&trail->marks, (struct placed_mark){ mark, trail->steps.count });
}

static void show_context(struct follower *follower)
{
	struct follower_state *state = &follower->state;

	if (state->has_shown && state->shown_value == follower->context_value &&
	    state->shown_context == state->context)
		return;
	state->has_shown = true;
	state->shown_value = follower->context_value;
	state->shown_context = state->context;
	follower_mark(follower, (struct mark){ .kind = MARK_CONTEXT,
					       .detail = state->context,
					       .value = follower->context_value });
}

static void break_flow(struct follower *follower, struct mark mark)
{
	follower_mark(follower, mark);
	follower->state.running = follower->state.sequential = follower->state.astray = false;
	follower->state.next_address = 0;
}

void follower_stop_skipping(struct follower *follower, uint32_t index)
{
	struct follower_state *state = &follower->state;

	if (state->skipping && (int32_t)(index - state->gap_index) > 0)
		follower_mark(follower, (struct mark){ .kind = MARK_SKIPPED,
						       .value = index - state->gap_index });
	state->skipping = false;
	state->gap_index = 0;
}

static void start_skipping(struct follower *follower, enum gap reason, uint32_t location,
			   uint32_t index)
{
	follower_stop_skipping(follower, index);
	break_flow(follower,
		   (struct mark){ .kind = MARK_GAP, .detail = (uint8_t)reason, .value = location });
	follower->state.skipping = true;
	follower->state.gap_index = index;
}

void follower_gap(struct follower *follower, enum gap reason, uint32_t index)
{
	start_skipping(follower, reason, 0, index);
	follower->state.entering = true;
}

void follower_unreadable(struct follower *follower, uint32_t location, uint32_t index)
{
	enum gap reason = block_of(follower, location)->ambiguous ? GAP_AMBIGUOUS : GAP_UNREADABLE;

	if (follower->state.level_contradicted)
		reason = GAP_LEVEL;
	follower->state.level_contradicted = false;

	/* A chunk that yields nothing is lost whole, with the packets that start it. */
	if (!follower->state.has_shown && !follower->state.skipping)
		index = follower->chunk_start;
	follower_stop_skipping(follower, index);
	show_context(follower);
	start_skipping(follower, reason, location, index);
}

void follower_pause(struct follower *follower)
{
	if (follower->state.running)
		break_flow(follower, (struct mark){ .kind = MARK_PAUSE });
	follower->state.entering = true;
	follower->state.sequential = follower->state.astray = false;
}

void follower_note_step(struct follower *follower, uint32_t step)
{
	follower->state.sequential = !step_taken(step);
	follower->state.next_address = block_end(block_of(follower, step_block(step)));
}

static bool jumps(const struct follower_state *state, const struct known_block *block)
{
	return state->sequential && state->next_address != block->definition.address;
}

/* Atoms that follow the wrong code lead anywhere, until one needs an address or one comes. */
static bool wanders(struct follower *follower, uint32_t step)
{
	const struct known_block *block = block_of(follower, step_block(step));
	struct follower_state *state = &follower->state;

	if (jumps(state, block)) {
		state->astray = state->sequential = false;
		return false;
	}
	state->astray = !step_taken(step) || block->definition.kind < BLOCK_INDIRECT_JUMP;
	follower_note_step(follower, step);
	return true;
}

static void go_astray(struct follower *follower, uint32_t step, uint32_t index)
{
	if (follower->place.dictionary->memory->of_snapshot) {
		break_flow(follower, impossible);
		return;
	}
	start_skipping(follower, GAP_IMPOSSIBLE, 0, index);
	follower_note_step(follower, step);
	follower->state.astray = true;
}

void follower_step(struct follower *follower, uint32_t step, uint32_t index)
{
	const struct known_block *block = block_of(follower, step_block(step));
	struct follower_state *state = &follower->state;

	if (!step_block(step)) {
		follower_unreadable(follower, 0, index);
		return;
	}
	if (state->astray && wanders(follower, step))
		return;
	follower_stop_skipping(follower, index);
	if (jumps(state, block))
		break_flow(follower, impossible);
	show_context(follower);
	vec_push(&follower->place.trail->steps, step);
	state->running = true;
	follower_note_step(follower, step);
	if (block->must_branch && !step_taken(step))
		go_astray(follower, step, index);
}

/* The cache saves the lock when the range is the one that started there last time. */
static uint32_t define_range(struct follower *follower, const struct block_definition *range)
{
	struct address_cache *cache = follower->place.cache;
	uint32_t view = follower->view_number + 1;
	uint32_t id = (uint32_t)address_cache_find(cache, view, range->address);
	const struct block_definition *known = &block_of(follower, id)->definition;

	if (id && known->size == range->size && known->isa == range->isa &&
	    known->kind == range->kind)
		return id;
	id = dictionary_define(follower->place.dictionary, &follower->viewpoint, *range);
	address_cache_store(cache, view, range->address, (int32_t)id);
	return id;
}

/* A location's instruction set serves only to see whether an SVC comes before it. */
static uint32_t define_location(struct follower *follower, const struct element *element)
{
	uint8_t isa = follower->state.is_64_bit ? ISA_A64 : ISA_A32;

	return define_range(follower,
			    &(struct block_definition){ .address = element->value, .isa = isa });
}

static void take_exception(struct follower *follower, const struct element *element)
{
	struct follower_state *state = &follower->state;
	bool tail_chains = follower->viewpoint.source->profile == PROFILE_M &&
			   element->value == TAIL_CHAIN_ADDRESS;
	uint32_t location =
		element->has_address && !tail_chains ? define_location(follower, element) : 0;
	bool in_kernel = state->context & CONTEXT_LEVEL;
	bool may_be_svc =
		!in_kernel || block_of(follower, location)->definition.flags & BLOCK_AFTER_SYSCALL;
	enum exception_class class =
		exception_class_of(follower->viewpoint.source, element->number, may_be_svc);

	show_context(follower);
	follower_mark(follower, (struct mark){ .kind = MARK_EXCEPTION,
					       .detail = (uint8_t) class,
					       .number = element->number,
					       .value = location });
	if (!in_kernel)
		state->interrupted = class != EXCEPTION_SYSCALL;
	state->running = state->entering = true;
	state->sequential = state->astray = false;
}

void follower_element(struct follower *follower, const struct element *element)
{
	switch (element->kind) {
	case ELEMENT_RANGE:
		/* OpenCSD may have had the code, or read it before it told of a pause. */
		follower_reach(follower, element->block.address);
		follower_step(follower,
			      define_range(follower, &element->block) << 1 | element->taken,
			      element->index);
		break;
	case ELEMENT_NO_PATH:
		show_context(follower);
		break_flow(follower,
			   (struct mark){ .kind = MARK_NO_PATH, .value = element->value });
		break;
	case ELEMENT_UNREADABLE:
		follower_reach(follower, element->value);
		follower_unreadable(follower, define_location(follower, element), element->index);
		break;
	case ELEMENT_CONTEXT:
		follower_take_context(follower, &element->context);
		break;
	case ELEMENT_EXCEPTION:
		take_exception(follower, element);
		break;
	case ELEMENT_EXCEPTION_RETURN:
		if (follower->state.running)
			follower_mark(follower, (struct mark){ .kind = MARK_EXCEPTION_RETURN });
		break;
	case ELEMENT_TRACE_ON:
		follower_pause(follower);
		break;
	case ELEMENT_LOST:
		follower_gap(follower, element->number, element->index);
		break;
	case ELEMENT_CYCLES:
		follower_mark(follower,
			      (struct mark){ .kind = MARK_CYCLES, .value = element->value });
		break;
	case ELEMENT_EVENT:
		follower_mark(follower,
			      (struct mark){ .kind = MARK_EVENT, .number = element->number });
		break;
	case ELEMENT_TRANSACTION:
		/* A failed transaction goes back to its start, by no branch. */
		if (element->number == TRANSACTION_FAIL)
			follower_pause(follower);
		follower_mark(follower, (struct mark){ .kind = MARK_TRANSACTION,
						       .detail = (uint8_t)element->number });
		break;
	}
}
