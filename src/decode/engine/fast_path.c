/*
 * The cached engine's way with the common packets: atoms, branch targets, timestamps and cycle
 * counts. Whatever it stops at, the analyzer takes.
 *
 * A scan lists a stretch of packets. replay() then looks up each group of atom packets, with the
 * block that it starts from, in the path cache, and writes one code for all its steps. A path that
 * is new is learned from the links between blocks, and find_link() works out a link from the code,
 * once for all threads.
 */
#include "decode/engine/engine.h"

/* A positive link is the untaken step of the block that a step leads to. */
enum {
	LINK_UNKNOWN = 0,
	LINK_INDIRECT = -1, /* an address packet follows */
	LINK_SPECIAL = -2,  /* the step uses the return stack, or leaves its region */
	LINK_SLOW = -3,	    /* the analyzer must take the step */
	LINK_UNTAKEN = -4,  /* the block ends in no branch, so either atom gives its untaken step */
};

/*
 * A path's key is its first block, or the code number of the address packet that led there, above
 * the bytes of a group of atom packets. Such a path takes all their atoms, and its link is not
 * special. Any other has this bit, and in place of the bytes what is left of one packet's atoms.
 */
#define KEY_PARTIAL (UINT64_C(1) << 63)

/*
 * This bit of the first atom packet is cleared if an address follows. Such a path ends awaiting
 * one.
 */
#define KEY_NO_ADDRESS 0x80u

/* In place of a block: while an address is awaited, and for one that the analyzer must see. */
#define NO_BLOCK (1u << 26)
#define BAD_TARGET (1u << 27)

/* How many events the hot loop copies with each group. */
#define GROUP_EVENTS 4

#define FIRST_SCAN 128

struct fast_state {
	struct engine *engine;
	struct flow_buffer *buffer;
	struct piece_ends ends;
	uint32_t position; /* an index */
	uint32_t block;	   /* the untaken step of the next, or NO_BLOCK */
	uint32_t last;	   /* step; 0 before the first */
	uint32_t atoms;	   /* those left, as in etm4_atoms */
	bool at_address;   /* there is no block, and the analyzer has the address */
};

struct new_path {
	uint32_t *steps, count;
	int32_t link; /* of the last step; before the first, to the first block */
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

/* Takes the analyzer's form of an address. Returns NO_BLOCK if it is malformed, or has no code. */
static uint32_t find_code(struct engine *engine, uint64_t address)
{
	bool is_64_bit = engine->analyzer.is_64_bit;
	enum isa isa = is_64_bit ? ISA_A64 : address & 1 ? ISA_T32 : ISA_A32;

	if ((isa != ISA_T32 && address % 4) || (!is_64_bit && address >> 32))
		return NO_BLOCK;

	int32_t step = engine_find_block(engine, address & ~UINT64_C(1), isa);

	return step > 0 ? (uint32_t)step : NO_BLOCK;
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

	if (taken && from->definition.kind == BLOCK_PLAIN)
		return LINK_UNTAKEN;
	if (from->runs_off ||
	    (taken ? from->definition.kind == BLOCK_EXCEPTION_RETURN : from->must_branch))
		return LINK_SLOW;
	if (taken && from->definition.kind >= BLOCK_INDIRECT_JUMP)
		return has_return_stack || !from->contained ? LINK_SPECIAL : LINK_INDIRECT;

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

static inline int32_t link_of(struct engine *engine, const struct block_cache *block_cache,
			      uint32_t step)
{
	int32_t *stored = block_cache_link(block_cache, step);
	int32_t link = __atomic_load_n(stored, __ATOMIC_ACQUIRE);

	if (unlikely(link == LINK_UNKNOWN))
		__atomic_store_n(stored, link = find_link(engine, step), __ATOMIC_RELEASE);
	return link;
}

/* Adds steps to the path as far as the atoms go and its links are plain. Returns the atoms left. */
static inline uint32_t extend_path(struct engine *engine, struct new_path *path, uint32_t atoms)
{
	const struct block_cache *block_cache = engine->builder.place.block_cache;

	for (; path->link > 0 && atoms != NO_ATOMS; atoms >>= 1) {
		uint32_t step = (uint32_t)path->link | (atoms & 1);
		int32_t link = link_of(engine, block_cache, step);

		if (unlikely(link <= LINK_SLOW)) {
			if (link == LINK_UNTAKEN)
				link = link_of(engine, block_cache, --step);
			if (link == LINK_SLOW)
				break;
		}
		path->steps[path->count++] = step;
		path->link = link;
	}
	return atoms;
}

static struct new_path begin_path(const struct fast_state *state)
{
	return (struct new_path){ vec_reserve(&state->buffer->steps, PATH_MAX_STEPS),
				  .link = (int32_t)state->block };
}

/* Writes a path of at least one step, and keeps it under the key. */
static inline struct cached_path end_path(struct flow_buffer *buffer, const struct new_path *new,
					  uint64_t key)
{
	struct cached_path path = { key, new->link == LINK_INDIRECT ? (int32_t)NO_BLOCK : new->link,
				    new->steps[new->count - 1] << 8 | new->count };
	uint16_t *codes = vec_reserve(&buffer->codes, 2);

	codes[0] = (uint16_t)((buffer->may_define ? CODE_DEFINE : CODE_STEPS) + new->count);
	codes[1] = (uint16_t)path_slot(key);
	buffer->codes.count += 1u + buffer->may_define;
	buffer->steps.count += new->count;
	if (buffer->may_define)
		buffer->paths->slots[codes[1]] = path;
	return path;
}

/* Of a group's atoms. */
static uint32_t packet_count(uint32_t packets)
{
	return 4 - (uint32_t)__builtin_clz(packets) / 8;
}

/* Takes the atom packets that the key holds as one new path, if they make one. */
static bool learn_packets(struct fast_state *state, uint64_t key)
{
	struct new_path path = begin_path(state);

	for (uint32_t bytes = (uint32_t)key; bytes; bytes >>= 8)
		if (extend_path(state->engine, &path, etm4_atoms[bytes % 64]) != NO_ATOMS)
			return false;
	if (path.link == LINK_SPECIAL || (path.link != LINK_INDIRECT && !(key & KEY_NO_ADDRESS)))
		return false;

	struct cached_path learned = end_path(state->buffer, &path, key);

	state->block = (uint32_t)learned.link;
	state->last = learned.last_and_count >> 8;
	state->position += packet_count((uint32_t)key);
	return true;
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
		analyzer->returns.pop_pending = analyzer->has_return_stack;
		state->block = NO_BLOCK;
	} else {
		analyzer->address = next_address(from, taken);
		state->block = find_code(state->engine, analyzer->address);
		state->at_address = state->block == NO_BLOCK;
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
	state->at_address = state->block == NO_BLOCK;
	return !state->at_address;
}

/* Returns whether the fast path can go on. */
static bool follow_atoms(struct fast_state *state)
{
	while (state->atoms != NO_ATOMS && !state->at_address) {
		if (state->block == NO_BLOCK && !return_implicitly(state))
			return false;

		uint64_t key = path_key(state->block, state->atoms) | KEY_PARTIAL;
		struct cached_path path = state->buffer->paths->slots[path_slot(key)];

		if (path.key == key) {
			vec_push(&state->buffer->codes, (uint16_t)path_slot(key));
		} else {
			struct new_path new = begin_path(state);

			if (extend_path(state->engine, &new, state->atoms) == state->atoms)
				return false;
			path = end_path(state->buffer, &new, key);
		}
		state->atoms >>= path.last_and_count & 0xff;
		state->last = path.last_and_count >> 8;
		state->block = (uint32_t)path.link;
		if (path.link == LINK_SPECIAL)
			follow_special_link(state);
	}
	return !state->at_address;
}

/* NOLINTBEGIN(clang-analyzer-core.*): it cannot tell which groups find_targets() has filled in. */

/* What a scan's addresses are, and the blocks that its groups start from. */
struct scan_targets {
	uint64_t addresses[3 + SCAN_SIZE];  /* after the history, oldest first */
	uint16_t address_of[SCAN_SIZE + 1]; /* an index into those, by group */
	bool first_has_address;

	/*
	 * In the first row, each group's block or code number. The second takes the links that
	 * nothing needs.
	 */
	uint32_t blocks[2][2 * SCAN_SIZE];
};

static bool has_address(const struct packet_scan *scan, const struct scan_targets *targets,
			size_t group)
{
	return group ? !(scan->atoms[group - 1] & KEY_NO_ADDRESS) : targets->first_has_address;
}

/* Gives each group that follows an address its code number or block, or else BAD_TARGET. */
static __attribute__((noinline)) void find_targets(struct engine *engine, struct packet_scan *scan,
						   struct scan_targets *targets)
{
	const struct flow_builder *builder = &engine->builder;
	struct address_tables *tables = builder->place.cache->tables;
	const uint8_t *bytes = scan->bytes;
	uint32_t view = builder->view_number;
	size_t previous = SIZE_MAX;

	for (size_t i = 0; i < 3; i++)
		targets->addresses[i] = engine->parser.history.entries[2 - i];
	targets->first_has_address = scan->address_count && !scan->address_groups[0];
	for (size_t i = 0, count = scan->address_count; i < count; i++) {
		uint64_t address = packet_scan_address(bytes + scan->address_starts[i],
						       targets->addresses + 2 + i);
		size_t group = scan->address_groups[i];
		const struct code_window *window = code_window_set(tables, view, address);

		if (unlikely(!code_window_covers(window, view, address)))
			window = address_cache_window(builder->place.cache,
						      builder->place.block_cache,
						      &builder->viewpoint, address);

		uint32_t target = likely(window->number)
					  ? window->number + (uint32_t)(address - window->start)
					  : find_code(engine, address);

		targets->addresses[3 + i] = address;
		targets->address_of[group] = (uint16_t)(3 + i);
		scan->atoms[group ? group - 1 : scan->group_count] &= ~KEY_NO_ADDRESS;
		if (unlikely(group == previous || target == NO_BLOCK)) {
			targets->blocks[0][group] = BAD_TARGET;
			return;
		}
		targets->blocks[0][group] = target;
		previous = group;
	}
}

/*
 * The block at the address before a group, or NO_BLOCK. Where replay() will take the group, its
 * code number serves as well, and saves a lookup that would miss the processor's cache.
 */
static uint32_t find_target_block(const struct fast_state *state, const struct packet_scan *scan,
				  const struct scan_targets *targets, size_t group)
{
	uint32_t target = targets->blocks[0][group];
	uint64_t key = path_key(target, scan->atoms[group]);

	if (target < FIRST_CODE_NUMBER)
		return target == BAD_TARGET ? NO_BLOCK : target;
	if (state->buffer->paths->slots[path_slot(key)].key == key)
		return target;
	return find_code(state->engine, targets->addresses[targets->address_of[group]]);
}

/*
 * The hot loop, from a group that has been reached. Returns the first group that is not in the
 * cache, or has too many events; or the scan's last. The buffer has room for the rest of the scan.
 *
 * A link goes to the next group through memory, and elsewhere if that has an address. So the
 * processor sees that such a group does not wait for the one before, and overlaps their cache
 * misses.
 */
static inline __attribute__((always_inline)) size_t replay(struct fast_state *state,
							   const struct packet_scan *scan,
							   struct scan_targets *targets,
							   size_t first, bool has_events)
{
	const struct cached_path *slots = state->buffer->paths->slots, *last = NULL;
	uint16_t *out = state->buffer->codes.items + state->buffer->codes.count;
	size_t next = first, events = scan->events_before[first];

	for (size_t count = scan->group_count; next < count; next++) {
		uint32_t atoms = scan->atoms[next];
		uint64_t key = path_key(targets->blocks[0][next], atoms);
		size_t slot = path_slot(key),
		       added = has_events ? scan->events_before[next] - events : 0;

		if (unlikely(slots[slot].key != key || added > GROUP_EVENTS))
			break;
		if (has_events)
			memcpy(out, scan->events + events, GROUP_EVENTS * sizeof(*out));
		out[added] = (uint16_t)slot;
		out += added + 1;
		events += added;
		last = &slots[slot];
		targets->blocks[!(atoms & KEY_NO_ADDRESS)][next + 1] = (uint32_t)last->link;
	}
	state->buffer->codes.count = (size_t)(out - state->buffer->codes.items);
	if (last) {
		state->block = (uint32_t)last->link;
		state->last = last->last_and_count >> 8;
	}
	return next;
}

/*
 * Takes what comes before a group's atoms, unless it holds an address that the analyzer must see.
 */
static bool reach_group(struct fast_state *state, const struct packet_scan *scan,
			struct scan_targets *targets, size_t group)
{
	size_t first = group ? scan->events_before[group - 1] : 0,
	       count = scan->events_before[group] - first;

	if (!has_address(scan, targets, group)) {
		targets->blocks[0][group] = state->block;
	} else if (state->block == NO_BLOCK &&
		   (state->block = find_target_block(state, scan, targets, group)) != NO_BLOCK) {
		state->engine->analyzer.returns.pop_pending = false;
	} else {
		if (group)
			state->position = scan->first + scan->starts[group - 1] +
					  packet_count(scan->atoms[group - 1]);
		return false;
	}
	state->position = scan->first + scan->starts[group];

	uint16_t *out = vec_reserve(&state->buffer->codes, 3 * SCAN_SIZE + GROUP_EVENTS);

	memcpy(out, scan->events + first, GROUP_EVENTS * sizeof(*out));
	if (count > GROUP_EVENTS)
		memcpy(out, scan->events + first, count * sizeof(*out));
	state->buffer->codes.count += count;
	return true;
}

/* Takes a group that replay() would not. Returns whether the fast path can go on. */
static bool take_group(struct fast_state *state, uint32_t start, uint32_t packets)
{
	if (state->block != NO_BLOCK && !state->engine->analyzer.has_return_stack &&
	    learn_packets(state, path_key(start, packets)))
		return true;
	for (; packets; packets >>= 8) {
		state->atoms = etm4_atoms[packets % 64];
		state->position++;
		if (!follow_atoms(state))
			return false;
	}
	return true;
}

/*
 * Brings the parser and the pieces up to date, once this many groups of a scan have been reached.
 */
static void pass_groups(struct fast_state *state, const struct packet_scan *scan,
			const struct scan_targets *targets, size_t count)
{
	size_t addresses = scan->address_count;

	while (addresses && scan->address_groups[addresses - 1] >= count)
		addresses--;
	for (size_t i = 0; i < 3; i++)
		state->engine->parser.history.entries[i] = targets->addresses[2 + addresses - i];
	state->ends.next = scan->piece;
	for (size_t i = count ? scan->events_before[count - 1] : 0;
	     i < scan->events_before[scan->group_count]; i++)
		state->ends.next -= scan->events[i] == CODE_END;
}

/* Takes the packets of one scan. Returns whether the fast path can go on. */
static __attribute__((noinline)) bool take_scan(struct fast_state *state, struct packet_scan *scan)
{
	struct scan_targets targets;
	size_t reached = 0; /* groups */
	bool goes_on = true, has_events = scan->events_before[scan->group_count];

	find_targets(state->engine, scan, &targets);
	while (goes_on && reached <= scan->group_count &&
	       (goes_on = reach_group(state, scan, &targets, reached))) {
		size_t group = reached;

		reached = has_events ? replay(state, scan, &targets, group, true)
				     : replay(state, scan, &targets, group, false);
		if (reached == group && reached++ < scan->group_count)
			goes_on = take_group(state, targets.blocks[0][group], scan->atoms[group]);
	}
	pass_groups(state, scan, &targets, reached);
	return goes_on;
}

/* NOLINTEND(clang-analyzer-core.*) */

/* Takes packets until one is not common. Returns whether the fast path can go on. */
static bool take_common_packets(struct fast_state *state, struct packet_scan *scan)
{
	struct engine *engine = state->engine;
	bool counts_cycles = engine->builder.viewpoint.source->config & TRCCONFIGR_CYCLES &&
			     engine->parser.cycle_threshold <= SCAN_MAX_THRESHOLD;

	do {
		if (state->position - scan->first >= scan->size) {
			struct bytes bytes = trace_window_between(&engine->window, state->position,
								  state->ends.last->end);

			/*
			 * Where the analyzer is often needed, little of a long scan would be used.
			 */
			bytes.size = MIN(bytes.size, 2 * scan->size + FIRST_SCAN);
			packet_scan_measure(scan, &engine->grammar, counts_cycles, bytes,
					    state->position, state->ends);
		}
		packet_scan_list(scan, &engine->grammar, &engine->parser, state->position,
				 state->ends.next);
		if (!take_scan(state, scan))
			return false;
	} while (scan->size && state->position - scan->first >= scan->size);
	return true;
}

/* Takes one thing that a scan stopped at, unless the analyzer must. */
static bool take_next(struct fast_state *state)
{
	struct engine *engine = state->engine;
	struct bytes bytes =
		trace_window_between(&engine->window, state->position, state->ends.next->end);

	if (!bytes.size && state->ends.next != state->ends.last) {
		flow_buffer_end_piece(state->buffer);
		state->ends.next++;
		return true;
	}
	if (bytes.size && *bytes.data >= ETM4_FIRST_ATOMS) {
		state->atoms = etm4_atoms[*bytes.data - ETM4_FIRST_ATOMS];
		state->position++;
		return true;
	}

	enum packet_kind kind = engine->grammar.kinds[*bytes.data];
	bool is_target = state->block == NO_BLOCK && kind >= PACKET_ADDRESS_MATCH &&
			 kind <= PACKET_ADDRESS_64;
	struct etm4_parser parser = engine->parser;
	struct packet_fields packet;

	if (!bytes.size ||
	    !(is_target || kind == PACKET_TIMESTAMP || kind == PACKET_CYCLES ||
	      kind == PACKET_IGNORE) ||
	    !(bytes.size = etm4_parse(&engine->grammar, &parser, bytes, &packet)) ||
	    packet.kind != kind)
		return false;
	if (is_target && (state->block = find_code(engine, packet.address)) == NO_BLOCK)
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

	if (state->last)
		flow_builder_note_step(&engine->builder, state->last);
	if (state->block != NO_BLOCK) {
		const struct block_definition *next = &block_of(engine, state->block)->definition;

		engine->analyzer.address = next->address | (next->isa == ISA_T32);
	}
	engine->analyzer.needs_address = state->block == NO_BLOCK && !state->at_address;
	engine->position = state->position;
	engine->atoms = state->atoms;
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
	struct fast_state state = { engine,   engine->builder.place.buffer, *ends, engine->position,
				    NO_BLOCK, .atoms = engine->atoms };
	struct packet_scan scan;

	if (!may_enter(engine) ||
	    (!engine->analyzer.needs_address &&
	     (state.block = find_code(engine, engine->analyzer.address)) == NO_BLOCK))
		return;
	scan.first = scan.size = 0;
	while (follow_atoms(&state) && take_common_packets(&state, &scan) && take_next(&state))
		continue;
	*ends = state.ends;
	leave(&state);
}
