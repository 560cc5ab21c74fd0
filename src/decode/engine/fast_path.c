/*
 * The cached engine's way with the common packets: atoms, branch targets, timestamps and cycle
 * counts. Whatever it stops at, the analyzer takes.
 *
 * There are three levels. replay() looks up a block and the atoms of one or two packets in the path
 * cache, and writes one code for all their steps. follow_atoms() takes a path that is new or that
 * ends in something special, and learns it from the links between blocks. find_link() works out a
 * link from the code, once for all threads.
 */
#include "decode/engine/engine.h"

/* A positive link is the untaken step of the block that a step leads to. */
enum {
	LINK_UNKNOWN = 0,
	LINK_INDIRECT = -1, /* an address packet follows */
	LINK_SPECIAL = -2,  /* the step uses the return stack, or leaves its region */
	LINK_SLOW = -3,	    /* the analyzer must take the step */
};

/* In a path's key: it does not take all the atoms, or its link is special. */
#define KEY_SPECIAL (UINT64_C(1) << 63)

/* A second atom packet joins the first if it has at most this many, so that 31 is the most. */
#define MAX_JOINED_ATOMS 7

#define CONTINUATION_BITS UINT64_C(0x8080808080808080)

struct fast_state {
	struct engine *engine;
	struct flow_buffer *buffer;
	struct piece_ends ends;
	uint32_t position; /* an index */
	uint32_t block;	   /* the untaken step of the next; 0 if that is not known */
	uint32_t last;	   /* step; 0 before the first */
	uint32_t atoms;	   /* those left, as in etm4_atoms */
	uint32_t joined;   /* those of a second packet among them, or NO_ATOMS */
	bool at_address;   /* there is no block, and the analyzer has the address */
};

static const struct known_block *block_of(const struct engine *engine, uint32_t step)
{
	return block_cache_block(engine->builder.place.block_cache, step_block(step));
}

int32_t engine_find_block(struct engine *engine, uint64_t address, enum isa isa)
{
	const struct flow_builder *builder = &engine->builder;
	uint64_t key = address | (isa == ISA_T32);
	int32_t step = address_cache_find(builder->place.cache, builder->view_number, key);

	if (step)
		return step;
	step = (int32_t)block_cache_block_at(builder->place.block_cache, &builder->viewpoint,
					     address, isa)
	       << 1;
	if (!block_of(engine, (uint32_t)step)->definition.count)
		step = -step;
	address_cache_store(builder->place.cache, builder->view_number, key, step);
	return step;
}

/* Takes the analyzer's form of an address. Returns 0 if it is malformed, or there is no code. */
static uint32_t find_code(struct engine *engine, uint64_t address)
{
	bool is_64_bit = engine->analyzer.is_64_bit;
	enum isa isa = is_64_bit ? ISA_A64 : address & 1 ? ISA_T32 : ISA_A32;

	if ((isa != ISA_T32 && address % 4) || (!is_64_bit && address >> 32))
		return 0;

	int32_t step = engine_find_block(engine, address & ~UINT64_C(1), isa);

	return (uint32_t)MAX(step, 0);
}

static uint64_t next_address(const struct known_block *block, bool taken)
{
	return taken ? block->target | (block->target_isa == ISA_T32)
		     : block_end(block) | (block->definition.isa == ISA_T32);
}

static bool is_call(const struct known_block *block)
{
	return block->definition.kind == BLOCK_CALL ||
	       block->definition.kind == BLOCK_INDIRECT_CALL;
}

/* Links serve every process, so they join only blocks that one region holds. */
static int32_t find_link(struct engine *engine, uint32_t step)
{
	const struct known_block *from = block_of(engine, step);
	const struct flow_builder *builder = &engine->builder;
	bool taken = step_taken(step), has_return_stack = engine->analyzer.has_return_stack;

	if (from->runs_off ||
	    (taken ? from->definition.kind == BLOCK_EXCEPTION_RETURN : from->must_branch))
		return LINK_SLOW;
	if (taken && from->definition.kind >= BLOCK_INDIRECT_JUMP)
		return has_return_stack ? LINK_SPECIAL : LINK_INDIRECT;

	enum isa isa = taken ? from->target_isa : from->definition.isa;
	uint64_t address = taken ? from->target : block_end(from);

	if (!from->contained || (taken && has_return_stack && is_call(from)) ||
	    (isa != ISA_A64 && address >> 32))
		return LINK_SPECIAL;

	uint32_t id =
		block_cache_block_at(builder->place.block_cache, &builder->viewpoint, address, isa);
	const struct known_block *to = block_of(engine, id << 1);

	return to->contained && to->definition.region == from->definition.region ? (int32_t)id << 1
										 : LINK_SPECIAL;
}

static inline uint64_t path_key(uint32_t block, uint32_t atoms)
{
	return (uint64_t)block << 32 | atoms;
}

static inline size_t path_slot(uint64_t key)
{
	return key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - PATH_CACHE_BITS);
}

/* Follows the atoms as far as ordinary links go, and writes their steps. There may be none. */
static struct cached_path learn_path(const struct fast_state *state, uint64_t key)
{
	struct engine *engine = state->engine;
	struct flow_buffer *buffer = state->buffer;
	uint32_t *steps = vec_reserve(&buffer->steps, 32), atoms = state->atoms, count = 0;
	int32_t next = (int32_t)state->block;

	for (; next > 0 && atoms != NO_ATOMS; atoms >>= 1) {
		uint32_t step = (uint32_t)next |
				(atoms & (block_of(engine, (uint32_t)next)->definition.kind !=
					  BLOCK_PLAIN));
		int32_t *stored = block_cache_link(engine->builder.place.block_cache, step);
		int32_t link = __atomic_load_n(stored, __ATOMIC_ACQUIRE);

		if (link == LINK_UNKNOWN)
			__atomic_store_n(stored, link = find_link(engine, step), __ATOMIC_RELEASE);
		if (link == LINK_SLOW)
			break;
		steps[count++] = step;
		next = link;
	}
	if (!count)
		return (struct cached_path){ 0 };

	struct cached_path path = {
		key | (atoms != NO_ATOMS || next == LINK_SPECIAL ? KEY_SPECIAL : 0),
		next == LINK_INDIRECT ? 0 : next, steps[count - 1] & 0xffffff, count & 0xff
	};

	buffer->steps.count += count;
	vec_push(&buffer->codes,
		 (uint16_t)((buffer->may_define ? CODE_DEFINE : CODE_STEPS) + count));
	if (buffer->may_define) {
		buffer->paths->slots[path_slot(key)] = path;
		vec_push(&buffer->codes, (uint16_t)path_slot(key));
	}
	return path;
}

static void follow_special_link(struct fast_state *state)
{
	struct analyzer *analyzer = &state->engine->analyzer;
	const struct known_block *from = block_of(state->engine, state->last);
	bool taken = step_taken(state->last);

	if (taken && analyzer->has_return_stack && is_call(from))
		return_stack_push(&analyzer->returns, next_address(from, false),
				  analyzer->is_64_bit);
	if (taken && from->definition.kind >= BLOCK_INDIRECT_JUMP) {
		analyzer->returns.pop_pending = true;
		state->block = 0;
	} else {
		analyzer->address = next_address(from, taken);
		state->block = find_code(state->engine, analyzer->address);
		state->at_address = !state->block;
	}
}

/* An atom has come where an address could have. */
static bool return_implicitly(struct fast_state *state)
{
	struct analyzer *analyzer = &state->engine->analyzer;

	if (!analyzer->returns.pop_pending ||
	    !return_stack_pop(&analyzer->returns, analyzer->is_64_bit, &analyzer->address))
		return false;
	state->block = find_code(state->engine, analyzer->address);
	state->at_address = !state->block;
	return state->block;
}

/* Returns whether the fast path can go on. */
static bool follow_atoms(struct fast_state *state)
{
	while (state->atoms != NO_ATOMS && !state->at_address) {
		if (!state->block && !return_implicitly(state))
			return false;

		uint64_t key = path_key(state->block, state->atoms);
		struct cached_path path = state->buffer->paths->slots[path_slot(key)];

		if ((path.key & ~KEY_SPECIAL) == key)
			vec_push(&state->buffer->codes, (uint16_t)path_slot(key));
		else if (!(path = learn_path(state, key)).count)
			return false;
		state->atoms >>= path.count;
		state->last = path.last;
		state->block = (uint32_t)path.link;
		if (path.link == LINK_SPECIAL)
			follow_special_link(state);
	}
	return !state->at_address;
}

static inline unsigned atom_count(uint32_t atoms)
{
	return 31 - (unsigned)__builtin_clz(atoms);
}

/* The atoms of a packet that can join the one before, less NO_ATOMS; or 0. */
static inline uint32_t joining_atoms(uint8_t header)
{
	uint32_t atoms = etm4_atoms[header % 64];

	return (atoms - NO_ATOMS) &
	       -(uint32_t)((header >= ETM4_FIRST_ATOMS) & (atoms < 2 << MAX_JOINED_ATOMS));
}

/* The usual address packets, for A64 and A32. Returns the size, or 0 for another packet. */
static inline size_t read_address(const struct address_history *history, const uint8_t *packet,
				  uint64_t *address)
{
	uint64_t previous = history->entries[0];
	uint32_t field = load32(packet + 1);

	if (packet[0] == 0x95) {
		uint32_t more = field >> 7 & 1;
		uint64_t mask = 0x1ff | -more >> 24 << 9;

		*address =
			(previous & ~mask) | (((field & 0x7f) << 2 | (field & 0xff00) << 1) & mask);
		return 2 + more;
	}
	if (packet[0] >= 0x90 && packet[0] <= 0x92) {
		*address = history->entries[packet[0] & 3];
		return 1;
	}
	if (packet[0] != 0x9a && packet[0] != 0x9d)
		return 0;
	if (packet[0] == 0x9d)
		previous = load64(packet + 1);
	else if (!history->is_64_bit)
		previous = 0;
	*address = previous >> 32 << 32 | (field & 0xffff0000) | (field & 0x7f) << 2 |
		   (field & 0x7f00) << 1;
	return packet[0] == 0x9d ? 9 : 5;
}

/* Of a field of seven bits a byte. It is 9 for any that is longer than 8. */
static inline size_t continued_size(const uint8_t *field)
{
	uint64_t last_bytes = ~load64(field) & CONTINUATION_BITS;

	return likely(last_bytes) ? 1 + (size_t)__builtin_ctzll(last_bytes) / 8 : 9;
}

/* The usual cycle count packets. Returns the size, or 0 for another packet. */
static inline size_t read_cycles(const struct engine *engine, const uint8_t *packet,
				 uint32_t *count)
{
	if (packet[0] == 0x0e) {
		size_t commit = engine->grammar.cycles_commit;

		*count = packet[1 + commit];
		return (packet[1] | *count) & 0x80 ? 0 : 2 + commit;
	}
	*count = packet[0] >= 0x10 ? packet[0] & 3 : packet[1] & 0xf;
	return packet[0] == 0x0f ? 0 : packet[0] >= 0x10 ? 1 : 2;
}

/*
 * The hot loop, which calls nothing. It stops at the end, before a packet that it does not take, or
 * with atoms for follow_atoms(). The buffer has room for a code for each byte and piece.
 */
static void replay(struct fast_state *state)
{
	struct engine *engine = state->engine;
	const struct cached_path *slots = state->buffer->paths->slots;
	const struct address_cache addresses = { .entries = engine->builder.place.cache->entries };
	struct address_history *history = &engine->parser.history;
	const uint8_t *at = trace_window_at(&engine->window, state->position);
	const struct piece_end *piece = state->ends.next;
	const uint8_t *end = trace_window_at(&engine->window, piece->end);
	uint16_t *out = state->buffer->codes.items + state->buffer->codes.count;
	uint32_t block = state->block, last = state->last, count;
	uint64_t address = 0;
	size_t size;

	for (;; at += size) {
		if (at == end) {
			if (piece == state->ends.last)
				break;
			*out++ = CODE_END;
			end += piece[1].end - piece[0].end;
			piece++;
			size = 0;
		} else if (*at >= ETM4_FIRST_ATOMS) {
			uint32_t first = etm4_atoms[*at - ETM4_FIRST_ATOMS];
			uint32_t second = joining_atoms(at[1]) & -(uint32_t)(at + 1 != end);
			uint32_t atoms = first + (second << atom_count(first));
			uint64_t key = path_key(block, atoms);
			size_t slot = path_slot(key);

			size = 1 + (second != 0);
			if (unlikely(slots[slot].key != key)) {
				state->atoms = atoms;
				state->joined = second + NO_ATOMS;
				at += size;
				break;
			}
			*out++ = (uint16_t)slot;
			block = (uint32_t)slots[slot].link;
			last = slots[slot].last;
		} else if (*at >= 0x90) {
			size = read_address(history, at, &address);
			if (unlikely(block || size - 1 >= (size_t)(end - at)))
				break;

			int32_t step = address_cache_find(&addresses, engine->builder.view_number,
							  address);

			if (unlikely(step <= 0))
				break;
			block = (uint32_t)step;
			etm4_push_address(history, address);
			engine->analyzer.returns.pop_pending = false;
		} else if (*at == 0x02) {
			size = 1 + continued_size(at + 1);
			if (unlikely(size > (size_t)(end - at)))
				break;
		} else if (*at >= 0x0c && *at <= 0x1f) {
			size = read_cycles(engine, at, &count);
			count += engine->parser.cycle_threshold;
			if (unlikely(size - 1 >= (size_t)(end - at) || count > CODE_MAX_CYCLES))
				break;
			*out++ = (uint16_t)(CODE_CYCLES + count);
		} else {
			break;
		}
	}
	state->position = piece->end - (uint32_t)(end - at);
	state->ends.next = piece;
	state->buffer->codes.count = (size_t)(out - state->buffer->codes.items);
	state->block = block;
	state->last = last;
}

/* The rarer forms of what replay() takes, and an address that is new. Returns whether it was one.
 */
static bool take_rare_packet(struct fast_state *state)
{
	struct engine *engine = state->engine;
	struct bytes bytes =
		trace_window_between(&engine->window, state->position, state->ends.next->end);
	enum packet_kind kind = engine->grammar.kinds[*bytes.data];
	bool is_target = !state->block && kind >= PACKET_ADDRESS_MATCH && kind <= PACKET_ADDRESS_64;
	struct etm4_parser parser = engine->parser;
	struct packet_fields packet;

	if (!bytes.size ||
	    !(is_target || kind == PACKET_TIMESTAMP || kind == PACKET_CYCLES ||
	      kind == PACKET_IGNORE) ||
	    !(bytes.size = etm4_parse(&engine->grammar, &parser, bytes, &packet)) ||
	    packet.kind != kind)
		return false;
	if (is_target && !(state->block = find_code(engine, packet.address)))
		return false;
	if (is_target)
		engine->analyzer.returns.pop_pending = false;
	if (kind == PACKET_CYCLES)
		flow_builder_mark(&engine->builder,
				  (struct mark){ .kind = MARK_CYCLES, .value = packet.number });
	engine->parser = parser;
	state->position += (uint32_t)bytes.size;
	return true;
}

/* Gives the analyzer and the builder the state that the fast path left implicit. */
static void leave(const struct fast_state *state)
{
	struct engine *engine = state->engine;
	unsigned left = atom_count(state->atoms), joined = atom_count(state->joined);

	if (state->last)
		flow_builder_note_step(&engine->builder, state->last);
	if (state->block) {
		const struct block_definition *next = &block_of(engine, state->block)->definition;

		engine->analyzer.address = next->address | (next->isa == ISA_T32);
	}
	engine->analyzer.needs_address = !state->block && !state->at_address;
	engine->position = state->position;
	engine->atoms = state->atoms;

	/* The analyzer is told which packet each atom is from, so a second one is read again. */
	if (joined && left > joined) {
		engine->atoms =
			(state->atoms & ((1u << (left - joined)) - 1)) | 1u << (left - joined);
		engine->position--;
	}
}

static bool may_enter(const struct engine *engine)
{
	const struct flow_builder_state *flow = &engine->builder.state;
	const struct analyzer *analyzer = &engine->analyzer;

	/* The builder must see any address that contradicts the last step. */
	return analyzer_is_steady(analyzer) && flow_builder_is_flowing(&engine->builder) &&
	       (!flow->sequential || (!analyzer->needs_address &&
				      flow->next_address == (analyzer->address & ~UINT64_C(1))));
}

void engine_fast_path(struct engine *engine, struct piece_ends *ends)
{
	struct fast_state state = {
		engine,		  engine->builder.place.buffer, *ends,
		engine->position, .atoms = engine->atoms,	.joined = NO_ATOMS
	};

	if (!may_enter(engine) || (!engine->analyzer.needs_address &&
				   !(state.block = find_code(engine, engine->analyzer.address))))
		return;
	while (follow_atoms(&state)) {
		(void)vec_reserve(&state.buffer->codes,
				  state.ends.last->end - state.position +
					  (size_t)(state.ends.last - state.ends.next));
		replay(&state);
		if (state.atoms == NO_ATOMS && !take_rare_packet(&state))
			break;
	}
	*ends = state.ends;
	leave(&state);
}
