#include "flow/stack.h"

#include "etm/config.h"
#include "flow/stack_rules.h"

#define MAX_INLINING 256
#define MANY_THREADS 1024

/* M-profile's numbers for the exceptions in which an RTOS switches tasks. */
#define M_SVCALL 11
#define M_PENDSV 14

/*
 * All that the inner loop needs of a step. A step changes nothing if its `frame` is the `next` of
 * the one before. Both are 0 until its block has been looked at.
 */
struct stack_stride {
	uint32_t frame, next;
	uint64_t advance; /* its instructions times BATCH, plus one */
};

/* What a site knew before a reset. A longjmp may come long after its setjmp has returned. */
struct return_site {
	struct return_key {
		uint64_t address, scope;
	} key;
	uint32_t function, depth;
};

#define MAX_RETURN_SITES (1 << 18)

#define NO_FRAME UINT32_MAX
#define BATCH 256

void stacks_init(struct stacks *stacks, const struct flow_reader *reader,
		 const struct stack_visitor *visitor, void *self)
{
	*stacks = (struct stacks){
		.functions = &stacks->own_functions,
		.threads = THREAD_TABLE(struct stack),
		.reader = reader,
		.visitor = visitor ? *visitor : (struct stack_visitor){ 0 },
		.self = self,
		.chains = TABLE(struct stack_chain, key),
		.return_sites = TABLE(struct return_site, key),
	};
}

static void free_stack(struct stacks *stacks, struct stack *stack)
{
	stack_finish_return(stacks, stack);
	stack_abandon(stacks, stack, 0);
	vec_free(&stack->frames);
}

void stacks_free(struct stacks *stacks)
{
	vec_each(stack, &stacks->parked)
		free_stack(stacks, stack);
	thread_table_each(struct stack, stack, &stacks->threads) free_stack(stacks, stack);
	vec_free(&stacks->parked);
	thread_table_free(&stacks->threads);
	functions_free(&stacks->own_functions);
	vec_free(&stacks->by_source);
	vec_free(&stacks->sites);
	vec_free(&stacks->parts);
	vec_free(&stacks->strides);
	vec_free(&stacks->symbol_functions);
	table_free(&stacks->chains);
	table_free(&stacks->return_sites);
	kept_places_free(&stacks->kept);
}

static void keep_places(struct stacks *stacks, struct stack *stack)
{
	const struct catalog *catalog = &stacks->reader->catalog;

	place_keep(&stacks->kept, catalog, &stack->pending.from);
	vec_each(frame, &stack->frames) {
		place_keep(&stacks->kept, catalog, &frame->entered);
		place_keep(&stacks->kept, catalog, &frame->caller);
	}
}

static void keep_return_sites(struct stacks *stacks)
{
	if (stacks->return_sites.count > MAX_RETURN_SITES)
		table_free(&stacks->return_sites);
	vec_each(site, &stacks->sites) {
		if (!site->resumed_depth)
			continue;

		struct return_site *kept = table_get(
			&stacks->return_sites, &(struct return_key){ site->address, site->scope });

		kept->function = site->resumed_function;
		kept->depth = site->resumed_depth;
	}
}

static void restore_return_site(const struct stacks *stacks, struct stack_site *site)
{
	const struct return_site *kept = table_find(
		&stacks->return_sites, &(struct return_key){ site->address, site->scope });

	if (kept) {
		site->resumed_function = kept->function;
		site->resumed_depth = kept->depth;
	}
}

void stacks_reset(struct stacks *stacks)
{
	keep_return_sites(stacks);
	kept_places_begin(&stacks->kept);
	vec_each(stack, &stacks->parked)
		keep_places(stacks, stack);
	thread_table_each(struct stack, stack, &stacks->threads) keep_places(stacks, stack);
	stacks->sites.count = stacks->parts.count = stacks->strides.count = 0;
}

static uint32_t function_of(struct stacks *stacks, uint32_t id)
{
	const struct catalog *catalog = &stacks->reader->catalog;
	const struct symbol_record *symbol = &catalog->symbols.items[id];
	const struct image_record *image = &catalog->images.items[symbol->image];
	uint32_t *function = vec_at(&stacks->symbol_functions, id);

	if (!*function && *symbol->name)
		*function =
			functions_add(stacks->functions, image, symbol->name, symbol->linkage_name);
	else if (!*function)
		*function = functions_add_unnamed(stacks->functions, image, symbol->offset);
	return *function;
}

static void extend_chain(struct stacks *stacks, struct stack_site *site, uint32_t function,
			 enum entry entry)
{
	const struct stack_chain *chain = table_get(
		&stacks->chains, &(struct chain_key){ site->scope, site->chain, function, entry });

	site->chain = (uint32_t)(chain - (const struct stack_chain *)stacks->chains.entries) + 1;
}

/* A line's function was inlined if the line has a caller. */
static void add_inlined(struct stacks *stacks, struct stack_site *site, uint32_t image,
			uint32_t line)
{
	const struct catalog *catalog = &stacks->reader->catalog;
	const struct line_record *lines = catalog->lines.items;
	const char *names[MAX_INLINING];
	size_t count = 0;

	for (; lines[line].caller && count < MAX_INLINING; line = lines[line].caller)
		names[count++] = *lines[line].function ? lines[line].function : "[unknown]";
	while (count--)
		extend_chain(stacks, site,
			     functions_add(stacks->functions, &catalog->images.items[image],
					   names[count], ""),
			     ENTRY_INLINED);
}

static struct stack_site site_at(struct stacks *stacks, uint32_t id, const struct block_part *part)
{
	const struct catalog *catalog = &stacks->reader->catalog;
	const struct block *block = &catalog->blocks.items[id];
	const struct symbol_record *symbol = &catalog->symbols.items[part->symbol];
	uint32_t owner = symbol->parent ?: part->symbol;
	struct stack_site site = {
		.address = block->address + part->start,
		.scope = owner ? owner << OF_BITS | OF_SYMBOL : block->image << OF_BITS | OF_IMAGE,
		.function = owner ? function_of(stacks, owner) : 0,
		.block = id,
		.at = part->start,
		.count = part->count,
		.size = block->size,
		.last_size = block->last_size,
		.branch_flags = (uint8_t)block_branch_flags(block),
		.named = owner,
		.starts_symbol =
			owner && !symbol->parent && symbol->offset == block->offset + part->start,
		.after_syscall = block->flags & BLOCK_AFTER_SYSCALL,
	};

	if (symbol->parent)
		extend_chain(stacks, &site, function_of(stacks, part->symbol), ENTRY_PART);
	if (stacks->inlined)
		add_inlined(stacks, &site, block->image, part->line);
	return site;
}

static uint32_t frame_of(const struct stack_site *site)
{
	return site->chain ? site->chain << OF_BITS | OF_CHAIN : site->scope;
}

static void learn_block(struct stacks *stacks, uint32_t id)
{
	const struct catalog *catalog = &stacks->reader->catalog;
	const struct block *block = &catalog->blocks.items[id];
	struct stack_site *site = &stacks->sites.items[id], *last = site;
	struct block_part part = { .symbol = block->first.symbol,
				   .line = block->first.line,
				   .by_line = stacks->inlined };

	block_next_part(catalog, block, &part); /* a location has none */
	*site = site_at(stacks, id, &part);
	restore_return_site(stacks, site);
	while (block_next_part(catalog, block, &part)) {
		struct stack_site next = site_at(stacks, id, &part);

		if (frame_of(&next) == frame_of(last)) {
			last->count += next.count;
			continue;
		}
		last->next_part = (uint32_t)stacks->parts.count + 1;
		vec_push(&stacks->parts, next);
		last = vec_last(&stacks->parts);
	}

	/* A block of several parts always takes the slow path, which runs all but the last. */
	struct stack_stride *strides = &stacks->strides.items[2 * id];

	strides[0] = strides[1] =
		(struct stack_stride){ last == site ? frame_of(site) : 0, frame_of(last),
				       (uint64_t)last->count * BATCH + 1 };
	if ((site->branch_flags & BRANCH_KIND) > BRANCH_CONDITIONAL)
		strides[1].next = NO_FRAME;
}

static inline struct stack_site *site_of(struct stacks *stacks, uint32_t block)
{
	if (unlikely(!stacks->sites.items[block].scope))
		learn_block(stacks, block);
	return &stacks->sites.items[block];
}

/* The stack of the thread that was last seen on a source, unless it has moved on. */
static struct stack *occupant(const struct stacks *stacks, uint16_t source)
{
	struct stack *stack = stacks_on(stacks, source);

	return stack && stack->source == source ? stack : NULL;
}

static void pause_stack(const struct stacks *stacks, struct stack *stack)
{
	if (!stack->paused)
		stack->losses = stacks->losses;
	stack->paused = true;
	stack->next_frame = NO_FRAME;
}

static struct stack *switch_thread(struct stacks *stacks, const struct track *track,
				   struct stack *previous)
{
	struct stack *stack = thread_table_get(&stacks->threads, track->tid, track->source);

	if (previous)
		pause_stack(stacks, previous);

	/* Among so many threads, most have exited, and keep their last frames to the end. */
	if (previous && stacks->threads.states.count > MANY_THREADS) {
		previous->frames.capacity = previous->frames.count + 1;
		previous->frames.items = xrealloc(previous->frames.items, previous->frames.capacity,
						  sizeof(*previous->frames.items));
	}
	pause_stack(stacks, stack);
	stack->tid = track->tid;
	stack->source = track->source;
	return *vec_at(&stacks->by_source, track->source) = stack;
}

static __attribute__((noinline)) struct stack *change_context(struct stacks *stacks,
							      const struct track *track)
{
	struct stack *stack = occupant(stacks, track->source);
	uint64_t program = stacks->reader->catalog.tasks.items[track->task].program;

	if (!stack || stack->tid != track->tid)
		stack = switch_thread(stacks, track, stack);

	/* The kernel runs on through an exec; the frames beneath its own go when it returns. */
	if (stack->program != program && stack->task && track->task) {
		stack->replaced = true;
		if (!stack_level(stack) || stack->paused) {
			pause_stack(stacks, stack);
			stack->lost = true;
		}
	}
	stack->program = program;
	stack->task = track->task;
	stack->pid = track->pid;
	stack->context = track->context;
	stack->next_frame = NO_FRAME;
	return stack;
}

static inline struct stack *running_stack(struct stacks *stacks, const struct track *track)
{
	const struct catalog *catalog = &stacks->reader->catalog;
	struct stack *stack = occupant(stacks, track->source);

	if (unlikely(!stack || stack->tid != track->tid || stack->task != track->task ||
		     stack->context != track->context ||
		     stack->program != catalog->tasks.items[track->task].program))
		stack = change_context(stacks, track);
	stack->turn = ++stacks->turn;

	/* Frames that turn out to have ended during a pause end when the thread last ran. */
	stacks->time = stacks->share ? stacks->share->time : stacks->reader->time;
	if (likely(!stack->paused))
		stack->clock.time = MAX(stack->clock.time, stacks->time);
	if (unlikely(stacks->sites.count < catalog->blocks.count)) {
		vec_at(&stacks->sites, catalog->blocks.count - 1);
		vec_at(&stacks->strides, 2 * catalog->blocks.count - 1);
	}
	return stack;
}

/* `done` is the part of the stacks' share that has run so far. */
static inline void charge(const struct stacks *stacks, struct stack *stack, struct share *done,
			  uint64_t instructions)
{
	const struct share *share = stacks->share;

	stack->clock.instructions += instructions;
	if (!share)
		return;
	done->instructions += instructions;

	uint64_t cycles = share_of(share->cycles, done->instructions, share->instructions);
	uint64_t duration = share_of(share->duration, done->instructions, share->instructions);

	stack->clock.cycles += cycles - done->cycles;
	stack->clock.running += duration - done->duration;
	stack->clock.time = MAX(stack->clock.time, share->time + duration);
	done->cycles = cycles;
	done->duration = duration;
}

static inline void depart(const struct stacks *stacks, struct stack *stack, uint32_t step)
{
	const struct stack_site *site = &stacks->sites.items[step_block(step)];

	stack->pending.flags = step_taken(step) * site->branch_flags;
	stack->pending.from =
		(struct place){ step_block(step), site->size - site->last_size, NULL };
	stack->next_address = site->address + site->size;
}

static void run_parts(struct stacks *stacks, struct stack *stack, struct share *done,
		      struct stack_site *site)
{
	while (site->next_part) {
		charge(stacks, stack, done, site->count);
		stack->pending.from = (struct place){ site->block, site->at, NULL };
		site = &stacks->parts.items[site->next_part - 1];
		stack_arrive(stacks, stack, site);
	}
}

/*
 * Lists the steps at which the stack may change, and then the end: each as the instructions before
 * it times BATCH, plus its index. Which steps those are cannot be predicted, so every one is
 * stored, and counted only if it is such a step.
 */
static inline size_t find_changes(struct stacks *stacks, const uint32_t *steps, size_t count,
				  uint32_t next, uint64_t *changes)
{
	const struct stack_stride *strides = stacks->strides.items;
	uint64_t position = 0;
	size_t found = 0;

	for (size_t i = 0; i < count; i++) {
		const struct stack_stride *stride = &strides[steps[i]];

		if (unlikely(!stride->next))
			learn_block(stacks, step_block(steps[i]));
		changes[found] = position;
		found += stride->frame != next;
		position += stride->advance;
		next = stride->next;
	}
	changes[found] = position;
	return found;
}

size_t stacks_steps(struct stacks *stacks, const struct track *track, const uint32_t *steps,
		    size_t count)
{
	struct stack *stack = running_stack(stacks, track);
	uint32_t next = stack->next_frame;
	struct share done = { 0 };
	uint64_t changes[BATCH];

	for (size_t first = 0, size; first < count; first += size) {
		size = MIN(count - first, BATCH - 1);

		size_t found = find_changes(stacks, steps + first, size, next, changes);
		uint64_t charged = 0;

		for (const uint64_t *change = changes; change < changes + found; change++) {
			size_t index = first + *change % BATCH;
			struct stack_site *site = &stacks->sites.items[step_block(steps[index])];

			if (likely(index)) {
				charge(stacks, stack, &done, *change / BATCH - charged);
				charged = *change / BATCH;
				depart(stacks, stack, steps[index - 1]);
			}
			stacks->stop = false;
			stack_arrive(stacks, stack, site);
			if (unlikely(stacks->stop) && index) {
				stack->next_frame = NO_FRAME;
				return index;
			}
			if (site->next_part)
				run_parts(stacks, stack, &done, site);
		}
		charge(stacks, stack, &done, changes[found] / BATCH - charged);
		next = stacks->strides.items[steps[first + size - 1]].next;
	}
	depart(stacks, stack, steps[count - 1]);
	stack->next_frame = next;
	return count;
}

struct stack *stacks_reach(struct stacks *stacks, const struct track *track, uint32_t block)
{
	struct stack *stack = running_stack(stacks, track);

	if (block) {
		struct stack_site *site = site_of(stacks, block);

		stack_arrive(stacks, stack, site);
		stack->pending.from = (struct place){ .block = block };
		stack->next_address = site->address;
		stack->next_frame = NO_FRAME;
	}
	return stack;
}

/* Each protocol and profile has its own number for it. */
static bool is_reset(const struct source_record *source, const struct mark *mark)
{
	static const uint8_t numbers[2][2] = { { 8, 17 }, { 0, 1 } };

	return !mark->value &&
	       mark->number == numbers[source_is_etm4(source)][source->profile == PROFILE_M];
}

/* No frame outlasts a reset, in any task. */
static void reset_core(struct stacks *stacks, struct stack *stack)
{
	for (size_t i = stacks->parked.count; i--;) {
		if (stacks->parked.items[i].source == stack->source) {
			free_stack(stacks, &stacks->parked.items[i]);
			vec_remove(&stacks->parked, i, 1);
		}
	}
	stack_abandon(stacks, stack, 0);
	stack->pending = (struct pending_branch){ 0 };
	stack->next_address = stack->rtos_task = 0;
}

static void take_exception(struct stacks *stacks, const struct track *track,
			   const struct mark *mark)
{
	struct stack *stack = stacks_reach(stacks, track, (uint32_t)mark->value);

	stack->next_frame = NO_FRAME;
	if (is_reset(&stacks->reader->catalog.sources.items[track->source], mark)) {
		reset_core(stacks, stack);
		return;
	}
	if (stack->pending.flags == BRANCH_EXCEPTION_RETURN && !stack->paused)
		stack_leave_handler(stacks, stack); /* a tail chain */
	stack->pending.flags = exception_branch_kind(mark);
	stack->may_switch |= mark->number == M_SVCALL || mark->number == M_PENDSV;
}

/* Flow that was left out on purpose keeps the stack only if it comes back to the very place. */
static void suspend(const struct stacks *stacks, struct stack *stack)
{
	unsigned kind = stack->pending.flags & BRANCH_KIND;

	if (kind && (kind < BRANCH_CALL || kind >= BRANCH_RETURN))
		stack->next_address = 0;
	stack->pending.flags = BRANCH_UNSEEN;
	pause_stack(stacks, stack);
}

/* A call whose return is the last flow that a filter kept is whole. */
static void take_cut(struct stacks *stacks, struct stack *stack)
{
	bool branched = stack->pending.flags;

	if (stack->pending.flags == BRANCH_EXCEPTION_RETURN)
		stack_leave_handler(stacks, stack);
	stack_finish_return(stacks, stack);
	stack->gaps += branched;
	suspend(stacks, stack);
}

static void take_gap(struct stacks *stacks, const struct track *track, const struct mark *mark)
{
	struct stack *stack = occupant(stacks, track->source);

	if (mark->detail == GAP_FILTERED) {
		if (stack && !stack->paused && stack->frames.count)
			take_cut(stacks, stack);
	} else if (mark->detail == GAP_UNREADABLE && mark->value) {
		/* No trace is lost, so the code's return or callback will be seen. */
		stack = stacks_reach(stacks, track, (uint32_t)mark->value);
		stack->pending.flags = BRANCH_JUMP | BRANCH_INDIRECT;
		stack->gaps++;
		pause_stack(stacks, stack);
	} else {
		/* A thread that had paused may not be the one whose trace was lost. */
		if (stack) {
			stack->lost |= !stack->paused;
			stack->gaps++;
			suspend(stacks, stack);
		}
		stacks->losses++;
	}
}

static void take_restored(struct stacks *stacks, const struct track *track, const struct mark *mark)
{
	struct stack *stack = running_stack(stacks, track);
	uint32_t entered = (uint32_t)mark->value, caller = (uint32_t)(mark->value >> 32);
	size_t kept = stack->frames.count;

	if (mark->kind == MARK_STACK) {
		while (kept && stack->frames.items[kept - 1].depth > mark->value)
			kept--;
		stack->gaps++;
		stack_abandon(stacks, stack, kept);
		stack->paused = stack->lost = false;
		stack->replaced &= kept > 0;
	} else if (entered && mark->detail <= ENTRY_UNKNOWN) {
		stack_restore(stacks, stack, site_of(stacks, entered),
			      caller ? site_of(stacks, caller) : NULL, mark);
	}
	stack->pending = (struct pending_branch){ .flags = BRANCH_RESTORED };
	stack->next_frame = NO_FRAME;
}

void stacks_mark(struct stacks *stacks, const struct track *track, const struct mark *mark)
{
	struct stack *stack = occupant(stacks, track->source);
	struct completed_branch unused;

	if (mark->kind == MARK_EXCEPTION) {
		take_exception(stacks, track, mark);
	} else if (mark->kind == MARK_GAP) {
		take_gap(stacks, track, mark);
	} else if (mark->kind == MARK_STACK || mark->kind == MARK_FRAME) {
		take_restored(stacks, track, mark);
	} else if (stack && mark->kind == MARK_EXCEPTION_RETURN) {
		pending_take_mark(&stack->pending, mark, &unused);
		stack->next_frame = NO_FRAME;
	} else if (stack && mark->kind == MARK_PAUSE) {
		pause_stack(stacks, stack);
	} else if (stack && (mark->kind == MARK_NO_PATH || mark->kind == MARK_HANDOFF)) {
		stack->gaps++;
		suspend(stacks, stack);
	}
}
