#include "etm/analyzer.h"

#define RESET_A_PROFILE 0
#define RESET_M_PROFILE 1

/* In M-profile trace these are markers, not code: tail chains, EXC_RETURN values and lockup. */
#define FIRST_M_PROFILE_MARKER 0xffffff00
#define LOCKUP_ADDRESS 0xeffffffe

struct error *analyzer_check(const struct source_record *source)
{
	if (source->config & source->idr0 & TRCCONFIGR_LOADS_AND_STORES)
		return error_new("it traces loads and stores, which cannot be decoded");
	if (source->config & TRCCONFIGR_CONDITIONALS)
		return error_new("it traces conditional instructions, which cannot be decoded");
	return NULL;
}

void analyzer_init(struct analyzer *analyzer, const struct source_record *source,
		   const struct etm4_grammar *grammar, const struct decoder_client *client,
		   void *self)
{
	*analyzer = (struct analyzer){
		.has_return_stack = source->config & TRCCONFIGR_RETURN_STACK,
		.grammar = grammar,
		.client = client,
		.self = self,
		.speculation.max_depth = grammar->max_depth,
	};
}

void analyzer_free(struct analyzer *analyzer)
{
	vec_free(&analyzer->speculation.held);
}

static bool emit(struct analyzer *analyzer, struct element element)
{
	return analyzer->client->element(analyzer->self, &element);
}

static void set_address(struct analyzer *analyzer, uint64_t address)
{
	analyzer->address = address;
	analyzer->needs_address = analyzer->between_handlers = false;
	analyzer->returns.pop_pending = false;
}

/* Correction: the return stack is wrong after code that was not followed. */
static void forget_address(struct analyzer *analyzer)
{
	analyzer->needs_address = true;
	return_stack_flush(&analyzer->returns);
}

void analyzer_reset(struct analyzer *analyzer)
{
	forget_address(analyzer);
	speculation_start(&analyzer->speculation, 0);
	analyzer->needs_info = analyzer->needs_context = true;
	analyzer->between_handlers = analyzer->unfinished.is_p0 = false;
}

static void lose(struct analyzer *analyzer, enum element_kind kind, enum gap reason, uint32_t index)
{
	emit(analyzer,
	     (struct element){ .kind = kind, .index = index, .number = (uint16_t)reason });
	forget_address(analyzer);
}

static uint64_t code_address(const struct analyzer *analyzer, uint64_t address)
{
	return address & (analyzer->is_64_bit ? UINT64_MAX - 1 : UINT32_MAX - 1);
}

/* Correction (pull request 67): a context must not undo a BLX's change of set. */
static enum isa isa_at(const struct analyzer *analyzer, uint64_t address)
{
	return analyzer->is_64_bit ? ISA_A64 : address & 1 ? ISA_T32 : ISA_A32;
}

static bool is_aligned(const struct analyzer *analyzer, uint64_t address)
{
	return !(address & 2) || isa_at(analyzer, address) == ISA_T32;
}

static void pop_if_pending(struct analyzer *analyzer)
{
	uint64_t address;

	if (analyzer->returns.pop_pending &&
	    return_stack_pop(&analyzer->returns, analyzer->is_64_bit, &address))
		set_address(analyzer, address);
}

/* Before a P0 element: whether the place where its instructions begin is known. */
static bool find_start(struct analyzer *analyzer, uint32_t index)
{
	pop_if_pending(analyzer);
	if (!analyzer->needs_address && !analyzer->needs_context &&
	    is_aligned(analyzer, analyzer->address))
		return true;

	/* Unless the return stack should have had it, the trace owed an address to this code. */
	lose(analyzer, ELEMENT_NO_ADDRESS,
	     analyzer->returns.pop_pending ? GAP_UNSYNCED : GAP_IMPOSSIBLE, index);
	return false;
}

static struct walk walk_from(struct analyzer *analyzer, uint64_t address)
{
	return analyzer->client->walk(analyzer->self, code_address(analyzer, address),
				      isa_at(analyzer, address));
}

static void take_branch(struct analyzer *analyzer, const struct walk *walk)
{
	uint8_t kind = walk->block.kind;

	if (analyzer->has_return_stack && (kind == BLOCK_CALL || kind == BLOCK_INDIRECT_CALL))
		return_stack_push(&analyzer->returns, analyzer->address, analyzer->is_64_bit);
	if (kind == BLOCK_JUMP || kind == BLOCK_CALL) {
		analyzer->address = walk->target | (walk->target_isa == ISA_T32);
		return;
	}
	analyzer->needs_address = true;
	analyzer->returns.pop_pending = analyzer->has_return_stack;

	/* ETE has no packet for an exception return. */
	if (kind == BLOCK_EXCEPTION_RETURN && analyzer->grammar->is_ete)
		emit(analyzer, (struct element){ .kind = ELEMENT_EXCEPTION_RETURN });
}

/* The walk's instructions ran. `atom` is the outcome of the last. */
static void run(struct analyzer *analyzer, const struct walk *walk, bool atom, uint32_t index)
{
	const struct block_definition *block = &walk->block;
	uint64_t end = block->address + block->size;
	bool taken = atom && block->kind != BLOCK_PLAIN;

	analyzer->address = end | (block->isa == ISA_T32);
	if (block->count && !emit(analyzer, (struct element){ .kind = ELEMENT_RANGE,
							      .index = index,
							      .id = walk->id,
							      .taken = taken,
							      .block = *block })) {
		forget_address(analyzer);
	} else if (walk->runs_off) {
		emit(analyzer,
		     (struct element){ .kind = ELEMENT_UNREADABLE, .index = index, .value = end });
		forget_address(analyzer);
	} else if (taken) {
		take_branch(analyzer, walk);
	}
}

void analyzer_take_atom(struct analyzer *analyzer, bool atom, uint32_t index)
{
	if (find_start(analyzer, index)) {
		struct walk walk = walk_from(analyzer, analyzer->address);

		run(analyzer, &walk, atom, index);
	}
}

/* The walk's instructions that end by `end`, which lies inside it. */
static struct walk walk_before(struct analyzer *analyzer, const struct walk *walk, uint64_t end)
{
	struct block_definition part = { .address = walk->block.address, .isa = walk->block.isa };
	uint64_t room = end - part.address;
	uint8_t code[4];

	if (part.isa != ISA_T32) {
		part.count = (uint32_t)(room / 4);
		part.size = part.count * 4;
		part.last_size = part.count ? 4 : 0;
	}
	while (part.isa == ISA_T32 &&
	       analyzer->client->read(analyzer->self, part.address + part.size, code, 2) == 2) {
		uint8_t size = t32_is_wide(load16(code)) ? 4 : 2;

		if (part.size + size > room)
			break;
		part.size += part.last_size = size;
		part.count++;
	}
	return (struct walk){ .block = part };
}

/* Makes one range of a walk and the walk that starts at its end. */
static void append(struct walk *range, struct walk next)
{
	next.id = next.block.region = 0;
	next.block.flags &= BLOCK_CONDITIONAL;
	if (!next.block.count)
		next.block.last_size = range->block.last_size;
	next.block.address = range->block.address;
	next.block.size += range->block.size;
	next.block.count += range->block.count;
	*range = next;
}

static struct walk empty_range(const struct analyzer *analyzer)
{
	return (struct walk){ .block = { .address = code_address(analyzer, analyzer->address),
					 .isa = (uint8_t)isa_at(analyzer, analyzer->address) } };
}

static struct walk walk_after(struct analyzer *analyzer, const struct walk *range)
{
	return analyzer->client->walk(analyzer->self, range->block.address + range->block.size,
				      range->block.isa);
}

/*
 * Runs the instructions before an exception's return address, none of which can take an atom.
 * Returns the address of the first that did not finish.
 *
 * Correction, until 1.8.3 (pull request 92): OpenCSD walks on to the end of the image if the
 * address is inside a T32 instruction.
 */
static uint64_t run_until(struct analyzer *analyzer, uint64_t end, uint32_t index)
{
	uint64_t start = code_address(analyzer, analyzer->address);

	if (end == start)
		return end;
	if (end > start) {
		struct walk walk = walk_from(analyzer, analyzer->address);

		if (end - start < walk.block.size + walk.runs_off) {
			walk = walk_before(analyzer, &walk, end);
			end = start + walk.block.size;
		}
		if (walk.block.kind == BLOCK_PLAIN &&
		    (walk.runs_off || end == start + walk.block.size)) {
			run(analyzer, &walk, false, index);
			return end;
		}
	}
	lose(analyzer, ELEMENT_LOST, GAP_IMPOSSIBLE, index);
	return end;
}

/*
 * Correction: until 1.4.2 (commit 3401fdc) OpenCSD runs up to the marker of a tail chain. It still
 * runs up to a reset's address, which is UNKNOWN (Arm IHI 0064, "Exception packet").
 */
static bool has_return_address(const struct analyzer *analyzer, uint32_t number, uint64_t address)
{
	if (!analyzer->grammar->is_m_profile)
		return number != RESET_A_PROFILE;
	return number != RESET_M_PROFILE && address < FIRST_M_PROFILE_MARKER &&
	       address != LOCKUP_ADDRESS;
}

/* The core chooses what runs next, so the return stack does not predict it. */
static void leave_for_handler(struct analyzer *analyzer)
{
	analyzer->needs_address = analyzer->between_handlers = true;
	analyzer->returns.pop_pending = false;
}

static void take_exception(struct analyzer *analyzer, const struct packet_fields *packet)
{
	uint64_t address = code_address(analyzer, packet->address);
	bool returns = has_return_address(analyzer, packet->number, address);

	/*
	 * Correction, until 1.8.3 (issue 88): with its target given, a return pops nothing.
	 */
	if (packet->at_branch_target)
		set_address(analyzer, packet->address);
	if (returns && !analyzer->between_handlers && find_start(analyzer, packet->index))
		address = run_until(analyzer, address, packet->index);
	emit(analyzer, (struct element){ .kind = ELEMENT_EXCEPTION,
					 .index = packet->index,
					 .number = (uint16_t)packet->number,
					 .has_address = returns,
					 .value = address,
					 .isa = isa_at(analyzer, packet->address) });
	leave_for_handler(analyzer);
}

/* On M-profile its branch went to an EXC_RETURN value, and a pending exception may chain. */
static void take_exception_return(struct analyzer *analyzer)
{
	emit(analyzer, (struct element){ .kind = ELEMENT_EXCEPTION_RETURN });
	if (analyzer->grammar->is_m_profile &&
	    (analyzer->needs_address || analyzer->address >= FIRST_M_PROFILE_MARKER))
		leave_for_handler(analyzer);
}

/* Only A64 is judged, since in Thumb an IT block can make any branch conditional. */
static bool always_branches(const struct block_definition *block)
{
	return block->isa == ISA_A64 && block->kind != BLOCK_PLAIN &&
	       !(block->flags & BLOCK_CONDITIONAL);
}

/* The instruction at the packet's address branched, and none did on the way to it. */
static void take_source_address(struct analyzer *analyzer, const struct packet_fields *packet)
{
	uint64_t source = code_address(analyzer, packet->address);

	if (find_start(analyzer, packet->index)) {
		struct walk range = empty_range(analyzer);
		uint64_t distance = source - range.block.address;

		while (distance < INT32_MAX && range.block.size <= distance && !range.runs_off &&
		       !always_branches(&range.block))
			append(&range, walk_after(analyzer, &range));
		if (range.runs_off ||
		    (range.block.count && range.block.size - range.block.last_size == distance)) {
			run(analyzer, &range, true, packet->index);
			if (!range.runs_off)
				return;
		} else {
			lose(analyzer, ELEMENT_LOST, GAP_IMPOSSIBLE, packet->index);
		}
	}
	set_address(analyzer, packet->address);
	analyzer_take_atom(analyzer, true, packet->index);
}

/* A count of instructions and the address after them. The path is known if it has no choice. */
static void take_q(struct analyzer *analyzer, const struct packet_fields *packet)
{
	uint64_t next = code_address(analyzer, packet->address);

	pop_if_pending(analyzer);

	struct walk range = empty_range(analyzer);
	const struct block_definition *block = &range.block;

	range.runs_off = analyzer->needs_address || analyzer->needs_context ||
			 !is_aligned(analyzer, analyzer->address);
	while (!range.runs_off && block->kind == BLOCK_PLAIN && block->count < packet->number)
		append(&range, walk_after(analyzer, &range));
	if (block->count > packet->number && next - block->address < block->size)
		range = walk_before(analyzer, &range, next);

	bool falls_through = block->address + block->size == next;

	range.runs_off = false;
	if (block->count && block->count == packet->number &&
	    (falls_through || block->kind != BLOCK_PLAIN))
		run(analyzer, &range, !falls_through || always_branches(block), packet->index);
	else
		emit(analyzer, (struct element){ .kind = ELEMENT_NO_PATH,
						 .index = packet->index,
						 .value = packet->number });
	return_stack_flush(&analyzer->returns);
	set_address(analyzer, packet->address);
}

/* Correction (issue 56): the last address before a Trace On was reached. */
void analyzer_pause(struct analyzer *analyzer, uint32_t index)
{
	emit(analyzer, (struct element){ .kind = ELEMENT_PAUSE,
					 .index = index,
					 .has_address = !analyzer->needs_address,
					 .value = code_address(analyzer, analyzer->address) });
	forget_address(analyzer);
}

static void take_context(struct analyzer *analyzer, const struct packet_fields *packet)
{
	if (!packet->has_context)
		return;
	analyzer->is_64_bit = packet->context.is_64_bit;
	analyzer->needs_context = false;
	emit(analyzer, (struct element){ .kind = ELEMENT_CONTEXT,
					 .index = packet->index,
					 .context = packet->context });
}

static void emit_number(struct analyzer *analyzer, enum element_kind kind, uint32_t number)
{
	emit(analyzer,
	     (struct element){ .kind = kind, .number = (uint16_t)number, .value = number });
}

/* Takes a packet that is certain. */
static void apply(struct analyzer *analyzer, const struct packet_fields *packet)
{
	switch (packet->kind) {
	case PACKET_ATOMS:
		for (uint32_t atoms = packet->atoms; atoms != NO_ATOMS; atoms >>= 1)
			analyzer_take_atom(analyzer, atoms & 1, packet->index);
		break;
	case PACKET_ADDRESS_MATCH ... PACKET_CONTEXT:
		take_context(analyzer, packet);
		if (packet->has_address)
			set_address(analyzer, packet->address);
		break;
	case PACKET_EXCEPTION:
		take_context(analyzer, packet);
		take_exception(analyzer, packet);
		break;
	case PACKET_EXCEPTION_RETURN:
		take_exception_return(analyzer);
		break;
	case PACKET_Q:
		take_q(analyzer, packet);
		take_context(analyzer, packet);
		break;
	case PACKET_SOURCE_ADDRESS:
		take_source_address(analyzer, packet);
		break;
	case PACKET_INFO:
		/*
		 * Correction, until 1.8.3 (issue 88): a return just traced needs the stack.
		 */
		pop_if_pending(analyzer);
		return_stack_flush(&analyzer->returns);
		break;
	case PACKET_TRACE_ON:
		analyzer_pause(analyzer, packet->index);
		break;
	case PACKET_CYCLES:
		emit_number(analyzer, ELEMENT_CYCLES, packet->number);
		break;
	case PACKET_EVENT:
		emit_number(analyzer, ELEMENT_EVENT, packet->number);
		break;
	case PACKET_TRANSACTION:
		emit_number(analyzer, ELEMENT_TRANSACTION, packet->number);
		if (packet->number == TRANSACTION_FAIL)
			forget_address(analyzer);
		break;
	case PACKET_DISCARD:
	case PACKET_OVERFLOW:
		/* Correction: a discard that drops nothing is no loss. */
		if (packet->kind == PACKET_DISCARD && !packet->number)
			analyzer_pause(analyzer, packet->index);
		else
			lose(analyzer, ELEMENT_LOST, GAP_OVERFLOW, packet->index);
		analyzer_reset(analyzer);
		analyzer->needs_info = packet->kind == PACKET_OVERFLOW;
		break;
	default:
		break;
	}
}

static bool resolve(struct analyzer *analyzer, const struct packet_fields *packet)
{
	struct packet_fields certain;

	if (!analyzer->speculation.max_depth) {
		apply(analyzer, packet);
		return packet->kind != PACKET_SPECULATION;
	}
	if (!speculation_add(&analyzer->speculation, packet))
		return false;
	while (speculation_next(&analyzer->speculation, &certain))
		apply(analyzer, &certain);
	return true;
}

/* Adds the context and the address that follow an exception or Q packet to it. */
static bool finish_packet(struct analyzer *analyzer, const struct packet_fields *packet)
{
	struct packet_fields *unfinished = &analyzer->unfinished;

	if (packet->has_context) {
		unfinished->has_context = true;
		unfinished->context = packet->context;
	}
	if (!packet->has_address)
		return true;

	struct packet_fields whole = *unfinished;

	unfinished->is_p0 = false;
	whole.address = packet->address;
	return resolve(analyzer, &whole);
}

/* Until a Trace Info packet has come, little else has a meaning. */
static bool take_before_info(struct analyzer *analyzer, const struct packet_fields *packet)
{
	if (packet->kind == PACKET_EVENT || packet->kind == PACKET_OVERFLOW)
		apply(analyzer, packet);
	if (packet->kind != PACKET_INFO)
		return true;
	analyzer->needs_info = false;
	if (packet->in_transaction)
		emit_number(analyzer, ELEMENT_TRANSACTION, TRANSACTION_UNDER_WAY);
	return speculation_start(&analyzer->speculation, packet->number);
}

static bool take(struct analyzer *analyzer, const struct packet_fields *packet)
{
	enum packet_kind kind = packet->kind;

	if (kind == PACKET_BAD)
		return false;
	if (analyzer->needs_info)
		return take_before_info(analyzer, packet);
	if (kind == PACKET_TIMESTAMP || kind == PACKET_IGNORE || kind == PACKET_SYNC)
		return true;
	if (analyzer->unfinished.is_p0 && kind >= PACKET_ADDRESS_MATCH && kind <= PACKET_CONTEXT)
		return finish_packet(analyzer, packet);
	if (analyzer->unfinished.is_p0 && kind != PACKET_CYCLES && kind != PACKET_EVENT &&
	    kind != PACKET_INFO && kind != PACKET_DISCARD && kind != PACKET_OVERFLOW)
		return false;
	if ((kind != PACKET_EXCEPTION && kind != PACKET_Q) || packet->has_address)
		return resolve(analyzer, packet);
	analyzer->unfinished = *packet;
	return true;
}

bool analyzer_take(struct analyzer *analyzer, const struct packet_fields *packet)
{
	if (take(analyzer, packet))
		return true;
	lose(analyzer, ELEMENT_LOST, GAP_BAD_PACKET, packet->index);
	return false;
}

/*
 * An M-profile core is in order, and its unit cancels an element only along with the exception that
 * undoes it. So what no packet has cancelled ran, though the trace ends before its commit.
 */
void analyzer_finish(struct analyzer *analyzer, uint32_t index)
{
	struct packet_fields commit = { .kind = PACKET_SPECULATION,
					.atoms = NO_ATOMS,
					.commit = analyzer->speculation.depth };

	if (commit.commit && analyzer->grammar->is_m_profile)
		resolve(analyzer, &commit);
	analyzer_pause(analyzer, index);
}

bool analyzers_agree(const struct analyzer *a, const struct analyzer *b)
{
	return !a->speculation.max_depth && !a->unfinished.is_p0 && !b->unfinished.is_p0 &&
	       a->needs_info == b->needs_info && a->needs_context == b->needs_context &&
	       a->is_64_bit == b->is_64_bit && a->between_handlers == b->between_handlers &&
	       a->needs_address == b->needs_address &&
	       (a->needs_address || a->address == b->address) &&
	       return_stacks_agree(a->returns, b->returns);
}
