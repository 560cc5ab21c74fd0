/* The cached engine's slow path through the code: one atom or exception at a time. */
#include "decode/engine/cached.h"

#include "etm/exception.h"

static bool is_64_bit(const struct cached *cached)
{
	return cached->builder->state.is_64_bit;
}

static uint64_t plain_address(const struct cached *cached)
{
	return cached->state.address & ~UINT64_C(1);
}

static enum isa current_isa(const struct cached *cached)
{
	return is_64_bit(cached) ? ISA_A64 : cached->state.address & 1 ? ISA_T32 : ISA_A32;
}

/* A context can leave such an address behind. No packet could ask OpenCSD about it. */
static bool is_misaligned(const struct cached *cached)
{
	return (cached->state.address & 3) == 2;
}

static void move_to(struct cached *cached, uint64_t address)
{
	cached->state.address = address & ~(uint64_t)is_64_bit(cached);
	cached_forget(cached);
}

void cached_set_address(struct cached *cached, uint64_t address)
{
	move_to(cached, address);
	cached->state.needs_address = cached->state.address_is_stale = false;
	cached->state.returns.pop_pending = false;
}

static void tell(struct cached *cached, struct element element)
{
	flow_builder_element(cached->builder, &element);
}

static void take_context(struct cached *cached, const struct waiting *packet)
{
	struct trace_context context;

	etm4_context(&cached->grammar, trace_window_at(cached->window, packet->index), &context);
	flow_builder_take_context(cached->builder, &context);
	move_to(cached, plain_address(cached) | packet->value);
	cached->state.needs_context = false;
}

static void apply(struct cached *cached, const struct waiting *packet)
{
	switch (packet->kind) {
	case PACKET_ADDRESS_64:
		cached_set_address(cached, packet->value);
		break;
	case PACKET_CONTEXT:
		take_context(cached, packet);
		break;
	case PACKET_TRACE_ON:
		flow_builder_pause(cached->builder);
		return_stack_flush(&cached->state.returns);
		break;
	case PACKET_CYCLES:
		tell(cached, (struct element){ .kind = ELEMENT_CYCLES, .value = packet->value });
		break;
	case PACKET_EVENT:
		tell(cached,
		     (struct element){ .kind = ELEMENT_EVENT,
				       .number = *trace_window_at(cached->window, packet->index) &
						 0xf });
		break;
	default:
		tell(cached, (struct element){ .kind = ELEMENT_EXCEPTION_RETURN });
	}
}

/* Applies the first `count` waiting packets and drops the rest. */
void cached_commit(struct cached *cached, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		apply(cached, &cached->state.waiting[i]);
	cached->state.waiting_count = 0;
}

static bool pop_if_pending(struct cached *cached)
{
	uint64_t address;

	if (!cached->state.returns.pop_pending)
		return true;
	if (!return_stack_pop(&cached->state.returns, is_64_bit(cached), &address))
		return false;
	cached_set_address(cached, address);
	return true;
}

static const struct known_block *block_of(const struct cached *cached, uint32_t step)
{
	return &cached->builder->place.block_cache->blocks[step_block(step)];
}

static void set_link(struct cached *cached, uint32_t step, int32_t link)
{
	__atomic_store_n(&cached->builder->place.block_cache->links[step], link, __ATOMIC_RELEASE);
}

/* Links serve every process, so they join only blocks that one mapping holds. */
static void link_to(struct cached *cached, uint32_t next)
{
	uint32_t step = cached->unlinked;
	const struct known_block *from = block_of(cached, step), *to = block_of(cached, next);
	bool pushes =
		cached->has_return_stack && step_taken(step) && from->definition.kind == BLOCK_CALL;

	if (step && to->contained && to->definition.region == from->definition.region)
		set_link(cached, step, pushes ? -(int32_t)next : (int32_t)next);
	cached->unlinked = 0;
}

static int32_t look_up(const struct cached *cached)
{
	return address_cache_find(cached->builder->place.cache, cached->builder->view_number,
				  cached->state.address);
}

void cached_recall(struct cached *cached)
{
	const struct flow_builder_state *flow = &cached->builder->state;
	int32_t step = look_up(cached);

	/* The follower must see an address that contradicts the last step. */
	if (step <= 0 || (flow->sequential && flow->next_address != plain_address(cached)))
		return;
	cached->block = (uint32_t)step;
	link_to(cached, cached->block);
}

/* The untaken step of the block at the address; negated, or 0, where there is no code. */
static int32_t find_block(struct cached *cached)
{
	struct flow_builder *builder = cached->builder;

	flow_builder_reach(builder, plain_address(cached));

	int32_t found = look_up(cached);

	if (found)
		return found;

	uint32_t step = block_cache_block_at(builder->place.block_cache, &builder->viewpoint,
					     plain_address(cached), current_isa(cached))
			<< 1;

	found = block_of(cached, step)->definition.count ? (int32_t)step : -(int32_t)step;
	address_cache_store(builder->place.cache, builder->view_number, cached->state.address,
			    found);
	return found;
}

static void stop_at_unreadable(struct cached *cached, uint32_t index)
{
	tell(cached, (struct element){ .kind = ELEMENT_UNREADABLE,
				       .index = index,
				       .value = plain_address(cached) });
	cached->state.needs_address = true;
}

static void branch_indirectly(struct cached *cached, uint32_t step)
{
	const struct known_block *block = block_of(cached, step);
	uint8_t kind = block->definition.kind;

	cached->state.needs_address = true;
	cached->state.returns.pop_pending = cached->has_return_stack;

	/* ETE has no packet for an exception return. */
	if (kind == BLOCK_EXCEPTION_RETURN) {
		if (cached->grammar.is_ete)
			tell(cached, (struct element){ .kind = ELEMENT_EXCEPTION_RETURN });
	} else if (!cached->has_return_stack) {
		set_link(cached, step, LINK_INDIRECT);
	} else {
		set_link(cached, step,
			 kind == BLOCK_INDIRECT_CALL ? LINK_INDIRECT_PUSH : LINK_INDIRECT_POP);
	}
}

static void branch(struct cached *cached, uint32_t step)
{
	const struct known_block *block = block_of(cached, step);
	uint8_t kind = block->definition.kind;

	if (cached->has_return_stack && (kind == BLOCK_CALL || kind == BLOCK_INDIRECT_CALL))
		return_stack_push(&cached->state.returns, cached->state.address, is_64_bit(cached));
	if (kind != BLOCK_JUMP && kind != BLOCK_CALL) {
		branch_indirectly(cached, step);
		return;
	}
	move_to(cached, block->target | (block->target_isa == ISA_T32));
	cached->unlinked = block->contained ? step : 0;
}

static void follow(struct cached *cached, bool atom, uint32_t index)
{
	int32_t found = find_block(cached);

	if (found <= 0) {
		cached_forget(cached);
		stop_at_unreadable(cached, index);
		return;
	}

	const struct known_block *block = block_of(cached, (uint32_t)found);
	uint32_t step = (uint32_t)found | (atom && block->definition.kind != BLOCK_PLAIN);

	link_to(cached, (uint32_t)found);
	flow_builder_step(cached->builder, step, index);
	move_to(cached, cached->state.address + block->definition.size);
	if (block->runs_off)
		stop_at_unreadable(cached, index);
	else if (step_taken(step))
		branch(cached, step);
	else if (block->contained && !block->must_branch)
		cached->unlinked = step;
}

bool cached_take_atom(struct cached *cached)
{
	struct cached_state *state = &cached->state;
	bool atom = state->atoms & 1;

	state->atoms >>= 1;
	if (!pop_if_pending(cached))
		return false;
	if (state->needs_address || state->needs_context)
		return true;
	if (is_misaligned(cached) || state->address_is_stale)
		return false;
	follow(cached, atom, state->position - 1);
	return true;
}

static void run_until(struct cached *cached, uint64_t end, uint32_t index)
{
	struct flow_builder *builder = cached->builder;

	/* Whether an exception can return to a lower address depends on OpenCSD's version. */
	if (plain_address(cached) < end && end != TAIL_CHAIN_ADDRESS)
		flow_builder_reach(builder, plain_address(cached));

	struct walk walk = block_cache_walk_until(builder->place.block_cache, &builder->viewpoint,
						  plain_address(cached), current_isa(cached), end);

	if (walk.block.count)
		tell(cached, (struct element){ .kind = ELEMENT_RANGE,
					       .index = index,
					       .block = walk.block,
					       .taken = walk.block.kind != BLOCK_PLAIN });
	move_to(cached, cached->state.address + walk.block.size);

	/* OpenCSD takes the instruction set that a BLX would have changed to. */
	cached->state.address_is_stale = walk.block.kind == BLOCK_CALL && !is_64_bit(cached);
	if (walk.runs_off)
		stop_at_unreadable(cached, index);
}

bool cached_take_exception(struct cached *cached, uint32_t first)
{
	struct cached_state *state = &cached->state;
	const struct waiting *packets = &state->waiting[first];
	bool has_context = packets[1].kind == PACKET_CONTEXT;
	struct trace_exception exception =
		etm4_exception(trace_window_at(cached->window, packets->index));
	uint64_t address = packets[1 + has_context].value, end = address & ~UINT64_C(1);

	cached_commit(cached, first);
	if (!pop_if_pending(cached))
		return false;
	if (exception.at_branch_target)
		cached_set_address(cached, address);

	bool walks = plain_address(cached) != end;

	/* In these cases OpenCSD goes by a context or an address that the follower does not have.
	 */
	if (state->address_is_stale ||
	    (walks && (has_context || state->needs_context || is_misaligned(cached))) ||
	    (exception.at_branch_target && address & 1 && is_64_bit(cached) && !has_context))
		return false;
	if (has_context)
		take_context(cached, &packets[1]);
	if (walks)
		run_until(cached, end, packets->index);
	tell(cached, (struct element){ .kind = ELEMENT_EXCEPTION,
				       .index = packets->index,
				       .number = exception.number,
				       .has_address = true,
				       .value = end });
	cached_forget(cached);
	return true;
}
