/* The cached engine's hot loop. Whatever it stops at, the slow path takes. */
#include "decode/engine/engine.h"

#define MAX_PACKET_ATOMS 24

/* Room in the trail is made for this many bytes at a time. */
#define STRIDE 4096

/* The loop's state, which the compiler keeps in registers. */
struct runner {
	const uint8_t *at, *end;
	uint32_t *out;
	const int32_t *links;
	uint32_t block; /* 0 after an indirect branch */
	uint32_t atoms;
};

static inline uint32_t recall(const struct flow_builder *builder, uint64_t address)
{
	int32_t step = address_cache_find(builder->place.cache, builder->view_number, address);

	return (uint32_t)MAX(step, 0);
}

static uint64_t with_thumb_bit(uint64_t address, const struct known_block *block)
{
	return address | (block->definition.isa == ISA_T32);
}

/* Takes a step that uses the return stack, and returns the next block. */
static uint32_t use_return_stack(struct engine *engine, uint32_t step, int32_t link)
{
	const struct known_block *block =
		&engine->builder.place.block_cache->blocks[step_block(step)];

	if (link != LINK_INDIRECT_POP)
		return_stack_push(&engine->analyzer.returns,
				  with_thumb_bit(block_end(block), block),
				  block->definition.isa == ISA_A64);
	engine->analyzer.returns.pop_pending = link & 1;
	return link & 1 ? 0 : (uint32_t)-link;
}

/* An atom has come where an address could have. */
static uint32_t return_implicitly(struct engine *engine)
{
	struct return_stack *returns = &engine->analyzer.returns;
	uint64_t address = returns->entries[returns->top].address;
	uint32_t block = returns->pop_pending ? recall(&engine->builder, address) : 0;

	return block && return_stack_pop(returns, engine->builder.state.is_64_bit, &address) ? block
											     : 0;
}

/* Block 0 has no links, so an atom that finds no address needs no test of its own. */
static inline bool follow_atoms(struct engine *engine, struct runner *runner)
{
	while (runner->atoms != NO_ATOMS) {
		uint32_t step = runner->block | (runner->atoms & 1);
		int32_t link = __atomic_load_n(&runner->links[step], __ATOMIC_ACQUIRE);

		if (likely(link >= LINK_INDIRECT && link != LINK_UNKNOWN)) {
			runner->block = link > 0 ? (uint32_t)link : 0;
		} else if (link) {
			runner->block = use_return_stack(engine, step, link);
		} else if (!runner->block && (runner->block = return_implicitly(engine))) {
			continue;
		} else {
			return false;
		}
		*runner->out++ = step;
		runner->atoms >>= 1;
	}
	return true;
}

/* The usual address packets, for A64 and A32. Returns the size, or 0 for another packet. */
static inline unsigned read_address(const struct address_history *history, const uint8_t *packet,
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
	if (packet[0] == 0x9a) {
		*address = (history->is_64_bit ? previous >> 32 << 32 : 0) | (field & 0xffff0000) |
			   (field & 0x7f) << 2 | (field & 0x7f00) << 1;
		return 5;
	}
	if (packet[0] >= 0x90 && packet[0] <= 0x92) {
		*address = history->entries[packet[0] & 3];
		return 1;
	}
	return 0;
}

static unsigned read_rare_address(const struct engine *engine, const uint8_t *packet,
				  uint64_t *address)
{
	struct address_history history = engine->parser.history;
	enum packet_kind kind = engine->grammar.kinds[*packet];

	if (kind < PACKET_ADDRESS_MATCH || kind > PACKET_ADDRESS_64)
		return 0;
	*address = etm4_address(&history, packet);
	return etm4_packet(&engine->grammar, packet, ETM4_SLACK).size;
}

static inline bool follow_address(struct engine *engine, struct runner *runner)
{
	uint64_t address;
	unsigned size = read_address(&engine->parser.history, runner->at, &address)
				?: read_rare_address(engine, runner->at, &address);

	if (!size || size > (size_t)(runner->end - runner->at) ||
	    !(runner->block = recall(&engine->builder, address)))
		return false;
	etm4_push_address(&engine->parser.history, address);
	engine->analyzer.returns.pop_pending = false;
	runner->at += size;
	return true;
}

/* One of up to eight bytes, with no cycle count. */
static inline bool skip_timestamp(struct runner *runner)
{
	uint64_t last_bytes = ~load64(runner->at + 1) & UINT64_C(0x8080808080808080);
	size_t size = 2 + (size_t)__builtin_ctzll(last_bytes | UINT64_C(1) << 63) / 8;

	if (!last_bytes || size > (size_t)(runner->end - runner->at))
		return false;
	runner->at += size;
	return true;
}

static inline void run(struct engine *engine, struct runner *runner)
{
	while (follow_atoms(engine, runner) && runner->at < runner->end) {
		uint8_t header = *runner->at;

		if (header >= ETM4_FIRST_ATOMS) {
			runner->atoms = etm4_atoms[header - ETM4_FIRST_ATOMS];
			runner->at++;
		} else if (header == 0x02 ? !skip_timestamp(runner)
					  : runner->block || !follow_address(engine, runner)) {
			return;
		}
	}
}

/* Gives the slow path the state that the loop left implicit. */
static void catch_up(struct engine *engine, const struct runner *runner, size_t steps)
{
	const struct known_block *blocks = engine->builder.place.block_cache->blocks;

	if (steps)
		flow_builder_note_step(&engine->builder, runner->out[-1]);
	if (runner->block) {
		const struct known_block *next = &blocks[step_block(runner->block)];

		engine->analyzer.address = with_thumb_bit(next->definition.address, next);
	} else if (steps) {
		const struct known_block *last = &blocks[step_block(runner->out[-1])];

		engine->analyzer.address = with_thumb_bit(block_end(last), last);
	}
	engine->analyzer.needs_address = !runner->block;
	engine->atoms = runner->atoms;
	engine->last_step = 0;
}

void engine_fast_path(struct engine *engine, uint32_t block, struct piece_ends *ends)
{
	struct flow_buffer *buffer = engine->builder.place.buffer;
	const uint8_t *start = trace_window_at(&engine->window, engine->position);
	size_t size = MIN(ends->last->end - engine->position, STRIDE);
	uint32_t *first = vec_reserve(&buffer->steps, (size + 1) * MAX_PACKET_ATOMS);
	struct runner runner = { .at = start,
				 .out = first,
				 .links = engine->builder.place.block_cache->links,
				 .block = block,
				 .atoms = engine->atoms };
	struct piece_end *stop = ends->next;

	for (;; stop++) {
		uint32_t distance = stop->end - engine->position;

		runner.end = start + MIN(distance, size);
		run(engine, &runner);
		if (stop == ends->last || runner.at - start != distance || runner.atoms != NO_ATOMS)
			break;
		stop->length =
			(struct flow_buffer_length){ (uint32_t)(runner.out - buffer->steps.items),
						     (uint32_t)buffer->marks.count };
	}
	ends->next = stop;
	catch_up(engine, &runner, (size_t)(runner.out - first));
	engine->position += (uint32_t)(runner.at - start);
	buffer->steps.count += (size_t)(runner.out - first);
}
