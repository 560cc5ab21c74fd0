#include "decode/engine/cached.h"

bool cached_suits(const struct source_record *source)
{
	return source_is_etm4(source) && !source->idr8;
}

void cached_init(struct cached *cached, struct flow_builder *builder,
		 const struct trace_window *window)
{
	const struct source_record *source = builder->viewpoint.source;

	*cached = (struct cached){
		.builder = builder,
		.window = window,
		.has_return_stack = source->config & TRCCONFIGR_RETURN_STACK,

		.is_v7m = source->profile == PROFILE_M && source->arch == CORE_V7,
	};
	etm4_grammar_init(&cached->grammar, source);
}

void cached_start(struct cached *cached, uint32_t index)
{
	struct cached_state *state = &cached->state;

	memset(state, 0, offsetof(struct cached_state, waiting));
	state->position = index;
	state->phase = PHASE_WAIT_SYNC;
	state->history.is_64_bit = true;
	state->address = ETM4_NOWHERE;
	state->atoms = NO_ATOMS;
	cached_forget(cached);
}

static void add_waiting(struct cached *cached, enum packet_kind kind, uint32_t index,
			uint64_t value)
{
	cached->state.waiting[cached->state.waiting_count++] =
		(struct waiting){ value, index, kind };
}

/* Counts and events hold even when the flow around them is dropped. */
static void drop_waiting(struct cached *cached, bool at_end)
{
	struct cached_state *state = &cached->state;
	uint32_t kept = 0;

	for (uint32_t i = 0; i < state->waiting_count; i++) {
		enum packet_kind kind = state->waiting[i].kind;

		if (kind == PACKET_CYCLES || kind == PACKET_EVENT)
			state->waiting[kept++] = state->waiting[i];
		else if (at_end && kind != PACKET_CONTEXT && kind != PACKET_ADDRESS_64)
			break;
	}
	cached_commit(cached, kept);
}

void cached_finish(struct cached *cached, uint32_t end)
{
	if (cached->state.position == end)
		drop_waiting(cached, true);
}

static bool take_info(struct cached *cached, const uint8_t *packet)
{
	struct cached_state *state = &cached->state;
	struct trace_info info = etm4_info(packet);

	state->history = (struct address_history){ .is_64_bit = state->history.is_64_bit };
	state->cycle_threshold = info.cycle_threshold;
	return_stack_flush(&state->returns);
	if (state->phase == PHASE_WAIT_INFO) {
		state->phase = PHASE_DECODING;
		state->needs_address = state->needs_context = true;
		cached_forget(cached);
	}
	return !info.speculation_depth && !(info.flags & TRACE_INFO_IN_TRANSACTION);
}

/* Even while packets are ignored, a context decides how later addresses are read. */
static bool note_context(struct cached *cached, const uint8_t *packet)
{
	struct trace_context context;
	bool changes = etm4_context(&cached->grammar, packet, &context);

	if (changes)
		cached->state.history.is_64_bit = context.is_64_bit;
	return changes;
}

static bool skip_packet(struct cached *cached, enum packet_kind kind, const uint8_t *packet)
{
	switch (kind) {
	case PACKET_SYNC:
		cached->state.phase = PHASE_WAIT_INFO;
		return true;
	case PACKET_INFO:
		return take_info(cached, packet);
	case PACKET_CONTEXT:
	case PACKET_ADDRESS_CONTEXT:
		note_context(cached, packet);
		return true;
	case PACKET_EVENT:
		return !cached->grammar.is_ete || cached->state.phase != PHASE_WAIT_INFO;
	default:
		return kind != PACKET_BAD;
	}
}

/* Where the exception that awaits its address is among the waiting packets, or MAX_WAITING. */
static uint32_t open_exception(const struct cached_state *state)
{
	uint32_t at = state->waiting_count;

	if (at && state->waiting[at - 1].kind == PACKET_CONTEXT)
		at--;
	return at && state->waiting[at - 1].kind == PACKET_EXCEPTION ? at - 1 : MAX_WAITING;
}

static bool take_address(struct cached *cached, enum packet_kind kind, uint32_t index)
{
	struct cached_state *state = &cached->state;
	const uint8_t *packet = trace_window_at(cached->window, index);
	uint64_t address = etm4_address(&state->history, packet);
	uint32_t exception = open_exception(state);

	if (address > ETM4_NOWHERE)
		return false;
	state->last_set = address & 1;
	if (kind == PACKET_ADDRESS_CONTEXT) {
		note_context(cached, packet);
		add_waiting(cached, PACKET_CONTEXT, index, state->last_set);
	}
	if (!state->waiting_count) {
		cached_set_address(cached, address);
		return true;
	}
	add_waiting(cached, PACKET_ADDRESS_64, index, address);
	return exception == MAX_WAITING || cached_take_exception(cached, exception);
}

static bool take_packet(struct cached *cached, enum packet_kind kind, uint32_t index)
{
	struct cached_state *state = &cached->state;
	const uint8_t *packet = trace_window_at(cached->window, index);

	switch (kind) {
	case PACKET_ATOMS:
		cached_commit(cached, state->waiting_count);
		state->atoms = etm4_atoms[*packet - ETM4_FIRST_ATOMS];
		return true;
	case PACKET_ADDRESS_MATCH ... PACKET_ADDRESS_64:
	case PACKET_ADDRESS_CONTEXT:
		return take_address(cached, kind, index);
	case PACKET_TIMESTAMP:
	case PACKET_IGNORE:
	case PACKET_SYNC:
		return true;
	case PACKET_INFO:
		return take_info(cached, packet);
	case PACKET_CONTEXT:
		if (note_context(cached, packet))
			add_waiting(cached, kind, index, state->last_set);
		return true;
	case PACKET_CYCLES:
		add_waiting(cached, kind, index,
			    etm4_cycles(&cached->grammar, packet, state->cycle_threshold));
		return true;
	case PACKET_TRACE_ON:
	case PACKET_EXCEPTION:
	case PACKET_EXCEPTION_RETURN:
	case PACKET_EVENT:
		add_waiting(cached, kind, index, 0);
		if (kind == PACKET_EXCEPTION_RETURN && cached->is_v7m)
			cached_commit(cached, state->waiting_count);
		return true;
	case PACKET_OVERFLOW:
	case PACKET_DISCARD:
		drop_waiting(cached, false);
		flow_builder_gap(cached->builder, GAP_OVERFLOW, index);
		state->phase = PHASE_WAIT_SYNC;
		state->address_is_stale = true;
		return true;
	default:
		return false;
	}
}

/* After an exception packet, only an address and one context will do. */
static bool can_take(const struct cached_state *state, enum packet_kind kind, uint8_t header)
{
	uint32_t exception = open_exception(state);

	if (state->waiting_count > MAX_WAITING - 2)
		return false;
	if (exception == MAX_WAITING || (kind >= PACKET_ADDRESS_MATCH && kind <= PACKET_ADDRESS_64))
		return true;
	return exception == state->waiting_count - 1 &&
	       (kind == PACKET_ADDRESS_CONTEXT || (kind == PACKET_CONTEXT && header & 1));
}

static bool read_packet(struct cached *cached, struct packet packet)
{
	struct cached_state *state = &cached->state;
	uint32_t index = state->position;
	const uint8_t *bytes = trace_window_at(cached->window, index);

	state->position += packet.size;
	if (state->phase != PHASE_DECODING)
		return skip_packet(cached, packet.kind, bytes);
	return can_take(state, packet.kind, *bytes) && take_packet(cached, packet.kind, index);
}

static bool can_take_fast_path(struct cached *cached)
{
	const struct cached_state *state = &cached->state;

	if (state->waiting_count || state->phase != PHASE_DECODING || state->needs_context ||
	    state->address_is_stale || !flow_builder_is_flowing(cached->builder))
		return false;
	if (state->needs_address)
		return !cached->builder->state.sequential;
	if (!cached->block)
		cached_recall(cached);
	return cached->block;
}

enum cached_result cached_run(struct cached *cached, struct piece_ends *ends)
{
	struct cached_state *state = &cached->state;

	for (;;) {
		if (can_take_fast_path(cached))
			cached_fast_path(cached, ends);
		if (state->atoms != NO_ATOMS) {
			if (!cached_take_atom(cached))
				return CACHED_REFUSED;
			continue;
		}
		if (state->position == ends->next->end)
			return CACHED_DONE;

		struct packet packet = etm4_packet(&cached->grammar,
						   trace_window_at(cached->window, state->position),
						   ends->next->end - state->position);

		if (!packet.size)
			return CACHED_DONE;
		if (!read_packet(cached, packet))
			return CACHED_REFUSED;
		if (packet.kind == PACKET_SYNC)
			return CACHED_SYNCED;
	}
}

bool cached_agree(const struct cached *left, const struct cached *right)
{
	const struct cached_state *a = &left->state, *b = &right->state;

	return a->position == b->position && a->phase == b->phase &&
	       !memcmp(a->history.entries, b->history.entries, sizeof(a->history.entries)) &&
	       a->history.is_64_bit == b->history.is_64_bit &&
	       a->cycle_threshold == b->cycle_threshold && a->last_set == b->last_set &&
	       a->address == b->address && a->needs_address == b->needs_address &&
	       a->needs_context == b->needs_context && a->address_is_stale == b->address_is_stale &&
	       return_stacks_agree(a->returns, b->returns) &&
	       a->waiting_count == b->waiting_count &&
	       !memcmp(a->waiting, b->waiting, a->waiting_count * sizeof(*a->waiting));
}
