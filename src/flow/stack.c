#include "flow/stack.h"

#include "flow/place.h"
#include "flow/stack_rules.h"

/* All that the inner loop needs of a step. A zeroed one matches no scope, and so is filled in. */
struct stack_stride {
	uint32_t scope;
	uint32_t next_scope; /* in which the next step changes nothing */
	uint32_t count;
};

#define NO_SCOPE UINT32_MAX

static const uint8_t departures[BLOCK_KIND_COUNT] = {
	[BLOCK_PLAIN] = DEPART_JUMP,
	[BLOCK_JUMP] = DEPART_JUMP,
	[BLOCK_CALL] = DEPART_CALL,
	[BLOCK_INDIRECT_JUMP] = DEPART_INDIRECT_JUMP,
	[BLOCK_INDIRECT_CALL] = DEPART_CALL,
	[BLOCK_RETURN] = DEPART_RETURN,
	[BLOCK_EXCEPTION_RETURN] = DEPART_EXCEPTION_RETURN,
};

void stacks_init(struct stacks *stacks, const struct flow_reader *reader,
		 const struct stack_visitor *visitor, void *self)
{
	*stacks = (struct stacks){
		.reader = reader,
		.visitor = visitor,
		.self = self,
		.threads = THREAD_TABLE(struct stack),
		.functions = { .key_size = sizeof(struct stack_function),
			       .entry_size = sizeof(struct stack_function) },
	};
}

void stacks_free(struct stacks *stacks)
{
	thread_table_each(struct stack, stack, &stacks->threads)
	{
		stack_unwind(stacks, stack, 0);
		vec_free(&stack->frames);
	}
	thread_table_free(&stacks->threads);
	table_free(&stacks->functions);
	vec_free(&stacks->by_source);
	vec_free(&stacks->sites);
	vec_free(&stacks->strides);
}

void stacks_reset(struct stacks *stacks)
{
	stacks->sites.count = stacks->strides.count = 0;
}

/* The stack of the thread that was last seen on a source, unless it has moved on. */
static struct stack *occupant(struct stacks *stacks, uint16_t source)
{
	struct stack *stack = *vec_at(&stacks->by_source, source);

	return stack && stack->source == source ? stack : NULL;
}

static struct stack *switch_thread(struct stacks *stacks, const struct track *track,
				   struct stack *previous)
{
	struct stack *stack = thread_table_get(&stacks->threads, track->tid, track->source);

	if (previous)
		previous->paused = true;
	stack->paused = true;
	stack->tid = track->tid;
	stack->source = track->source;
	return stacks->by_source.items[track->source] = stack;
}

static inline struct stack *running_stack(struct stacks *stacks, const struct track *track)
{
	const struct catalog *catalog = &stacks->reader->catalog;
	struct stack *stack = occupant(stacks, track->source);
	uint64_t program = catalog->tasks.items[track->task].program;

	if (unlikely(!stack || stack->tid != track->tid))
		stack = switch_thread(stacks, track, stack);
	if (unlikely(stack->program != program) && stack->task && track->task)
		stack_unwind(stacks, stack, 0);
	stack->program = program;
	stack->task = track->task;
	stack->pid = track->pid;
	stack->context = track->context;
	stack->time = stacks->reader->time;
	if (unlikely(stacks->sites.count < catalog->blocks.count)) {
		vec_at(&stacks->sites, catalog->blocks.count - 1);
		vec_at(&stacks->strides, 2 * catalog->blocks.count - 1);
	}
	return stack;
}

static uint32_t scope_of(const struct block *block, uint32_t symbol)
{
	return symbol ? symbol << 1 : block->image << 1 | 1;
}

static struct stack_site site_at(struct stacks *stacks, const struct block *block, uint32_t at)
{
	const struct catalog *catalog = &stacks->reader->catalog;
	uint32_t symbol = block_names_at(catalog, block, at).symbol;
	uint64_t offset = block->offset + at;
	struct stack_function key = { symbol ? catalog->symbols.items[symbol].offset : offset,
				      block->image, symbol };
	const struct stack_function *function = table_get(&stacks->functions, &key);

	return (struct stack_site){
		.address = block->address + at,
		.size = block->size,
		.function = (uint32_t)(function - stacks_function(stacks, 0)),
		.scope = scope_of(block, symbol),
		.kind = block->kind,
		.named = symbol,
		.starts_symbol = symbol && key.offset == offset,
		.after_syscall = block->flags & BLOCK_AFTER_SYSCALL,
	};
}

static void learn_block(struct stacks *stacks, uint32_t id)
{
	const struct catalog *catalog = &stacks->reader->catalog;
	const struct block *block = &catalog->blocks.items[id];
	struct stack_site *site = &stacks->sites.items[id];
	struct stack_stride *strides = &stacks->strides.items[2 * id];
	enum departure departure = departures[block->kind];

	*site = site_at(stacks, block, 0);
	for (uint32_t i = 0; i < block->span_count; i++)
		site->mixed |=
			catalog->spans.items[block->first_span + i].symbol != block->first.symbol;

	/* A mixed block always takes the slow path, which counts its instructions. */
	strides[0] = site->mixed ? (struct stack_stride){ .next_scope = NO_SCOPE }
				 : (struct stack_stride){ site->scope, site->scope, block->count };
	strides[1] = strides[0];
	if (departure != DEPART_JUMP && departure != DEPART_INDIRECT_JUMP)
		strides[1].next_scope = NO_SCOPE;
}

static inline struct stack_site *site_of(struct stacks *stacks, uint32_t block)
{
	if (unlikely(!stacks->sites.items[block].scope))
		learn_block(stacks, block);
	return &stacks->sites.items[block];
}

static inline void charge(struct stack *stack, uint64_t instructions)
{
	vec_last(&stack->frames)->instructions += instructions;
	stack->instructions += instructions;
}

static void run_mixed_block(struct stacks *stacks, struct stack *stack, uint32_t id)
{
	const struct catalog *catalog = &stacks->reader->catalog;
	const struct block *block = &catalog->blocks.items[id];
	struct block_part part = { 0 };

	while (block_next_part(catalog, block, &part)) {
		if (part.start) {
			struct stack_site site = site_at(stacks, block, part.start);

			stack_arrive(stacks, stack, &site);
		}
		charge(stack, part.count);
	}
}

static inline void depart(const struct stacks *stacks, struct stack *stack, uint32_t step)
{
	const struct stack_site *site = &stacks->sites.items[step_block(step)];

	stack->departure = step_taken(step) ? departures[site->kind] : DEPART_ONWARD;
	stack->next_address = site->address + site->size;
}

void stacks_steps(struct stacks *stacks, const struct track *track, const uint32_t *steps,
		  size_t count)
{
	struct stack *stack = running_stack(stacks, track);
	const struct stack_stride *strides = stacks->strides.items;
	const uint32_t *end = steps + count;

	while (steps < end) {
		struct stack_site *site = site_of(stacks, step_block(*steps));
		uint64_t instructions = 0;
		uint32_t scope;

		stack_arrive(stacks, stack, site);
		if (unlikely(site->mixed))
			run_mixed_block(stacks, stack, step_block(*steps));
		do {
			instructions += strides[*steps].count;
			scope = strides[*steps].next_scope;
		} while (++steps < end && strides[*steps].scope == scope);
		charge(stack, instructions);
		depart(stacks, stack, steps[-1]);
	}
}

static struct stack *reach(struct stacks *stacks, const struct track *track, uint64_t location)
{
	struct stack *stack = running_stack(stacks, track);

	if (location) {
		struct stack_site *site = site_of(stacks, (uint32_t)location);

		stack_arrive(stacks, stack, site);
		stack->next_address = site->address;
	}
	return stack;
}

/* Flow that was left out on purpose keeps the stack only if it comes back to the very place. */
static void suspend(struct stack *stack)
{
	if (stack->departure != DEPART_CALL && stack->departure != DEPART_EXCEPTION &&
	    stack->departure != DEPART_ONWARD && stack->departure != DEPART_UNSEEN)
		stack->next_address = 0;
	stack->departure = DEPART_UNSEEN;
	stack->paused = true;
}

static void break_flow(struct stacks *stacks, struct stack *stack, const struct mark *mark)
{
	/* A thread that had paused may not be the one whose trace was lost. */
	bool lost = mark->kind == MARK_GAP && mark->detail != GAP_FILTERED && !stack->paused;

	if (mark->kind == MARK_PAUSE)
		stack->paused = true;
	else if (lost)
		stack_unwind(stacks, stack, 0);
	else
		suspend(stack);
}

void stacks_mark(struct stacks *stacks, const struct track *track, const struct mark *mark)
{
	struct stack *stack = occupant(stacks, track->source);

	if (mark->kind == MARK_EXCEPTION) {
		reach(stacks, track, mark->value)->departure = DEPART_EXCEPTION;
	} else if (mark->kind == MARK_GAP && mark->detail == GAP_UNREADABLE && mark->value) {
		/* No trace is lost, so the code's return or callback will be seen. */
		stack = reach(stacks, track, mark->value);
		stack->departure = DEPART_INDIRECT_JUMP;
		stack->paused = true;
	} else if (stack && mark->kind == MARK_EXCEPTION_RETURN) {
		if (stack->departure >= DEPART_JUMP && stack->departure <= DEPART_RETURN)
			stack->departure = DEPART_EXCEPTION_RETURN;
	} else if (stack && (mark_breaks_flow(mark) || mark->kind == MARK_HANDOFF)) {
		break_flow(stacks, stack, mark);
	}
}
