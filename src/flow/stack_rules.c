/*
 * Trace holds no stack pointer, so frames are recognised by return address, and failing that by
 * function. When neither fits, the callers are forgotten and not guessed.
 */
#include "flow/stack_rules.h"

#define MAX_PARKED 256
#define ALWAYS_INLINE inline __attribute__((always_inline))

/* A wider load of fields that were just stored one by one would stall, at every call. */
#define LOAD(field) (*(const volatile __typeof__(field) *)&(field))

struct arrival {
	struct stacks *stacks;
	struct stack *stack;
	struct stack_site *site;
};

static inline struct place pending_origin(const struct stack *stack)
{
	const struct place *from = &stack->pending.from;

	return (struct place){ LOAD(from->block), LOAD(from->at), LOAD(from->kept) };
}

static inline void pop(const struct stacks *stacks, struct stack *stack, bool returned)
{
	vec_last(&stack->frames)->returned = returned;
	if (stacks->visitor.leave)
		stacks->visitor.leave(stacks->self, stack);
	stack->frames.count--;
}

void stack_abandon(struct stacks *stacks, struct stack *stack, size_t count)
{
	while (stack->frames.count > count)
		pop(stacks, stack, false);
}

/* Leaves frames that have ended, until `count` remain. */
static inline void unwind(const struct arrival *at, size_t count)
{
	while (at->stack->frames.count > count)
		pop(at->stacks, at->stack, true);
}

static inline struct stack_frame *top(const struct arrival *at)
{
	return vec_last(&at->stack->frames);
}

/* The index of the first frame that shares the machine's innermost one. */
static size_t base_index(const struct stack *stack)
{
	size_t index = stack->frames.count - 1;

	while (index && stack->frames.items[index - 1].depth == stack->frames.items[index].depth)
		index--;
	return index;
}

void stack_finish_return(struct stacks *stacks, struct stack *stack)
{
	if (stack->pending.flags != BRANCH_RETURN || !stack->frames.count ||
	    stack->frames.items[base_index(stack)].origin == ENTRY_EXCEPTION)
		return;
	unwind(&(struct arrival){ stacks, stack, NULL }, base_index(stack));
	stack->pending.flags = BRANCH_UNSEEN;
	stack->next_address = 0;
}

static enum entry top_origin(const struct arrival *at)
{
	return at->stack->frames.items[base_index(at->stack)].origin;
}

static const char *name_of(const struct arrival *at, const struct stack_frame *frame)
{
	return function_name(at->stacks->functions, frame->function);
}

static inline uint32_t site_function(const struct arrival *at)
{
	const struct catalog *catalog = &at->stacks->reader->catalog;
	struct stack_site *site = at->site;

	if (unlikely(!site->function)) {
		const struct block *block = &catalog->blocks.items[site->block];

		site->function = functions_add_unnamed(at->stacks->functions,
						       &catalog->images.items[block->image],
						       block->offset + site->at);
	}
	return site->function;
}

/* Fills in the frame above the last, whose depth, level, origin and caller are already set. */
static ALWAYS_INLINE void enter(const struct arrival *at, enum entry entry, uint32_t function,
				uint32_t chain, bool begins)
{
	struct stacks *stacks = at->stacks;
	struct stack *stack = at->stack;
	struct stack_frame *frame = &stack->frames.items[stack->frames.count++];

	stack->clock.time = MAX(stack->clock.time, stacks->time);
	frame->function = function;
	frame->entry = (uint8_t)entry;
	frame->number = begins ? functions_count_call(stacks->functions, function) : 0;
	frame->start =
		(struct stack_clock){ LOAD(stack->clock.instructions), LOAD(stack->clock.cycles),
				      LOAD(stack->clock.running), LOAD(stack->clock.time) };
	frame->entered = (struct place){ at->site->block, at->site->at, NULL };
	frame->scope = at->site->scope;
	frame->chain = chain;
	frame->gaps = stack->gaps;
	if (stacks->visitor.enter)
		stacks->visitor.enter(stacks->self, stack);
}

/* Readies a new frame of the machine, for enter(). */
static ALWAYS_INLINE struct stack_frame *open_frame(const struct arrival *at, enum entry origin)
{
	struct stack *stack = at->stack;
	bool seen = origin != ENTRY_CALLBACK && origin != ENTRY_UNKNOWN;

	if (unlikely(stack->frames.count >= STACK_MAX_DEPTH)) {
		stack->gaps++;
		stack_abandon(at->stacks, stack, base_index(stack));
		stack->overflowed = true;
	}

	struct stack_frame *frame = vec_reserve(&stack->frames, 1);

	frame->return_address = seen ? stack->next_address : 0;
	frame->caller = seen ? pending_origin(stack) : (struct place){ 0 };
	frame->depth = stack->frames.count ? frame[-1].depth + 1 : 1;
	frame->origin = (uint8_t)origin;
	frame->cause = (uint8_t)(stack->pending.flags & BRANCH_KIND);
	frame->level = (uint8_t)stack_level(stack);
	return frame;
}

/* Readies a frame that shares the machine's innermost one. */
static struct stack_frame *share_frame(const struct arrival *at)
{
	struct stack_frame *frame = vec_reserve(&at->stack->frames, 1);

	frame->return_address = 0;
	frame->caller = (struct place){ 0 };
	frame->depth = frame[-1].depth;
	frame->origin = ENTRY_JUMP;
	frame->level = frame[-1].level;
	return frame;
}

static inline void push(const struct arrival *at, enum entry entry)
{
	open_frame(at, entry);
	enter(at, entry, site_function(at), 0, entry != ENTRY_UNKNOWN || at->site->starts_symbol);
}

/* Puts the site's function in the place of the frame at `index`, and of those above it. */
static void replace(const struct arrival *at, size_t index, enum entry entry)
{
	unwind(at, index);
	enter(at, entry, site_function(at), 0, entry == ENTRY_JUMP && at->site->starts_symbol);
}

/* A PLT's stubs, its header, which has no symbol, and the dynamic linker only lead to a function.
 */
static bool is_linkage(const struct arrival *at, const struct stack_frame *frame)
{
	const struct stack_function *from = function_at(at->stacks->functions, frame->function);
	const struct stack_function *to = function_at(at->stacks->functions, at->site->function);

	return from->is_stub || (from->key.binary != to->key.binary &&
				 (from->in_linker ||
				  (frame->entry == ENTRY_JUMP && scope_is_unnamed(frame->scope))));
}

/* The index of the function whose cold part and inlined functions lie above it. */
static size_t function_index(const struct stack *stack)
{
	size_t index = stack->frames.count - 1;

	while (stack->frames.items[index].chain)
		index--;
	return index;
}

/* Flow is in another function, and no call or return took it there. */
static void jump(const struct arrival *at, bool begins)
{
	struct stack *stack = at->stack;
	size_t index = function_index(stack);
	bool keeps_caller = at->stacks->tail_calls && at->site->starts_symbol &&
			    stack->frames.count < STACK_MAX_DEPTH &&
			    !is_linkage(at, &stack->frames.items[index]);

	/* Functions that call one another in a circle must not pile up. */
	for (size_t i = base_index(stack); i < index; i++) {
		if (stack->frames.items[i].scope != at->site->scope)
			continue;
		if (!at->site->starts_symbol) {
			unwind(at, i + 1);
			return;
		}
		index = i;
		keeps_caller = false;
	}
	if (keeps_caller)
		share_frame(at)->caller = pending_origin(stack);
	else
		unwind(at, index);
	enter(at, ENTRY_JUMP, site_function(at), 0, begins);
}

static struct chain_key chain_at(const struct arrival *at, uint32_t id)
{
	return ((const struct stack_chain *)at->stacks->chains.entries)[id - 1].key;
}

/* A chain's ID is greater than those of the chains around it. */
static void enter_chain(const struct arrival *at, uint32_t id)
{
	while (top(at)->chain > id)
		pop(at->stacks, at->stack, true);
	if (top(at)->chain == id)
		return;

	struct chain_key chain = chain_at(at, id);

	enter_chain(at, chain.outer);
	share_frame(at);
	enter(at, chain.entry, chain.function, id, false);
}

/* Makes the innermost frames those of the site. */
static inline void settle(const struct arrival *at, bool begins)
{
	if (top(at)->scope != at->site->scope)
		jump(at, begins);
	if (top(at)->chain != at->site->chain)
		enter_chain(at, at->site->chain);
}

/* How many frames there are up to the innermost with that origin; 0 if there is none. */
static size_t find_origin(const struct stack *stack, enum entry origin)
{
	size_t count = stack->frames.count;

	while (count && stack->frames.items[count - 1].origin != origin)
		count--;
	return count;
}

/* What the kernel does to its own stack leaves the interrupted one as it was. */
static void lose_callers(const struct arrival *at)
{
	struct stack *stack = at->stack;
	size_t kept = stack_level(stack) ? find_origin(stack, ENTRY_EXCEPTION) : 0;

	stack->gaps++;
	stack->overflowed = false;
	stack_abandon(at->stacks, stack, kept ? kept - 1 : 0);
	if (!kept)
		open_frame(at, ENTRY_UNKNOWN);
	enter(at, ENTRY_UNKNOWN, site_function(at), 0, at->site->starts_symbol);
}

/* A system call that is restarted resumes one instruction early. */
static bool resumes(uint64_t interrupted, uint64_t address)
{
	return interrupted - address <= 4;
}

/* Linux also goes on after an instruction that it has emulated, such as MRS of an ID register. */
static bool resumes_exception(const struct arrival *at)
{
	const struct stack *stack = at->stack;

	return resumes(stack->next_address, at->site->address) ||
	       (stack->pending.flags == BRANCH_FAULT &&
		resumes(at->site->address, stack->next_address));
}

static inline bool return_by_address(const struct arrival *at)
{
	struct stack *stack = at->stack;

	for (size_t index = stack->frames.count - 1; index; index--) {
		const struct stack_frame *frame = &stack->frames.items[index];

		if (frame->return_address == at->site->address && frame->return_address) {
			unwind(at, index);
			at->site->resumed_function = top(at)->function;
			at->site->resumed_depth = (uint32_t)index;
			return true;
		}
		if (frame->origin == ENTRY_EXCEPTION)
			break;
	}
	return false;
}

static bool return_from_signal(const struct arrival *at)
{
	for (size_t index = at->stack->frames.count - 1; index; index--) {
		const struct stack_frame *frame = &at->stack->frames.items[index];

		if (frame->origin == ENTRY_SIGNAL &&
		    resumes(frame->return_address, at->site->address)) {
			unwind(at, index);
			return true;
		}
	}
	return false;
}

/* How many frames there are up to a function's innermost, within the current exception; or 0. */
static size_t find_function(const struct stack *stack, uint32_t function, uint32_t scope)
{
	for (size_t count = stack->frames.count; count; count--) {
		const struct stack_frame *frame = &stack->frames.items[count - 1];

		if (frame->function == function && frame->scope == scope)
			return count;
		if (frame->origin == ENTRY_EXCEPTION)
			break;
	}
	return 0;
}

/* longjmp goes where setjmp once returned, and an unwinder to the middle of a function. */
static bool unwind_to_function(const struct arrival *at)
{
	const struct stack_site *site = at->site;
	struct stack *stack = at->stack;
	size_t count = site->resumed_depth;

	if (site->starts_symbol || (!site->named && !count))
		return false;
	if (!count || count > stack->frames.count ||
	    stack->frames.items[count - 1].function != site->resumed_function)
		count = find_function(stack, site->named ? site->function : site->resumed_function,
				      site->scope);
	if (count)
		unwind(at, count);
	return count;
}

/* Without symbols, a landing pad belongs to the function that starts closest before it. */
static bool unwind_to_nearest(const struct arrival *at)
{
	const struct catalog *catalog = &at->stacks->reader->catalog;
	uint64_t best = 0;
	size_t count = 0;

	vec_each(frame, &at->stack->frames) {
		uint64_t start = place_block(catalog, frame->entered)->address + frame->entered.at;

		if (frame->origin == ENTRY_EXCEPTION)
			best = count = 0;
		if (frame->scope == at->site->scope && start <= at->site->address &&
		    start >= best) {
			best = start;
			count = (size_t)(frame - at->stack->frames.items) + 1;
		}
	}
	if (count)
		unwind(at, count);
	return count;
}

/* From GCC 14 on, these reach a landing pad by an indirect jump, and not by a return. */
static bool in_unwinder(const struct arrival *at)
{
	static const char *const names[] = { "_Unwind_RaiseException", "_Unwind_ForcedUnwind",
					     "_Unwind_Resume", "_Unwind_Resume_or_Rethrow" };
	const char *name = name_of(at, &at->stack->frames.items[function_index(at->stack)]);

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (strcmp(name, names[i]) == 0)
			return true;
	return false;
}

/* Firmware has no TIDs, and its RTOS changes stacks in an exception. */
static bool is_firmware(const struct arrival *at)
{
	return at->stack->tid <= 0 &&
	       at->stacks->reader->catalog.sources.items[at->stack->source].profile != PROFILE_A;
}

/* The index of the frame that a parked task leaves at its Nth return; 0 if it has none. */
static size_t nth_return(const struct stack *task, uint32_t returns)
{
	uint32_t depth = vec_last(&task->frames)->depth;

	if (returns >= depth)
		return 0;
	return PARTITION_POINT(i, task->frames.count,
			       task->frames.items[i].depth <= depth - returns);
}

static bool have_same_callers(const struct stack *a, const struct stack *b)
{
	for (size_t i = 0; i < a->frames.count && a->frames.count == b->frames.count; i++)
		if (a->frames.items[i].return_address != b->frames.items[i].return_address)
			return false;
	return a->frames.count == b->frames.count;
}

static void take_over(struct stack *stack, struct stack task)
{
	task.context = stack->context;
	task.turn = stack->turn;
	task.losses = stack->losses;
	task.clock.time = MAX(task.clock.time, stack->clock.time);
	*stack = task;
}

/*
 * The running stack has no callers yet. It is that of a parked task, if just one resumes where it
 * did and returns as it has. Of tasks that nothing can tell apart, the one that waited longest
 * runs.
 */
static void decide_task(const struct arrival *at)
{
	struct stacks *stacks = at->stacks;
	struct stack *stack = at->stack, *found = NULL;
	uint32_t returns = stack->returns;

	vec_each(task, &stacks->parked) {
		if (task->source != stack->source || task->next_address != stack->resumed_at ||
		    (returns && task->frames.items[nth_return(task, returns)].return_address !=
					at->site->address))
			continue;
		if (found && !have_same_callers(found, task))
			return;
		found = found ?: task;
	}
	if (!found) {
		stack->rtos_task = ++stacks->rtos_tasks;
		return;
	}
	unwind(at, 0);
	vec_free(&stack->frames);
	take_over(stack, *found);
	vec_remove(&stacks->parked, (size_t)(found - stacks->parked.items), 1);
	if (returns) {
		stack->gaps++; /* the flow since it resumed was not counted as its own */
		unwind(at, nth_return(stack, returns));
	}
}

static void switch_task(const struct arrival *at)
{
	struct stacks *stacks = at->stacks;
	struct stack *stack = at->stack;

	if (stacks->parked.count == MAX_PARKED) {
		stack_abandon(stacks, stacks->parked.items, 0);
		vec_free(&stacks->parked.items->frames);
		vec_remove(&stacks->parked, 0, 1);
	}
	if (stack->rtos_task == RTOS_UNDECIDED || !stack->frames.count) {
		stack_abandon(stacks, stack, 0);
		vec_free(&stack->frames);
	} else {
		vec_push(&stacks->parked, *stack);
	}
	take_over(stack, (struct stack){ .pid = stack->pid,
					 .tid = stack->tid,
					 .task = stack->task,
					 .rtos_task = RTOS_UNDECIDED,
					 .source = stack->source,
					 .program = stack->program,
					 .resumed_at = at->site->address });
	decide_task(at);
	if (!stack->frames.count)
		push(at, ENTRY_UNKNOWN);
}

/* A return to where no frame expects one. */
static void stray_return(const struct arrival *at)
{
	struct stack *stack = at->stack;
	size_t base = base_index(stack);
	enum entry origin = top_origin(at);
	bool caller_seen = origin != ENTRY_UNKNOWN && origin != ENTRY_EXCEPTION;

	if (!base && stack->rtos_task == RTOS_UNDECIDED) {
		stack->returns++;
		unwind(at, 0);
		decide_task(at);
		if (!stack->frames.count)
			push(at, ENTRY_UNKNOWN);
	} else if (base && (origin == ENTRY_CALLBACK ||
			    (origin == ENTRY_UNKNOWN &&
			     stack->frames.items[base - 1].scope == at->site->scope))) {
		unwind(at, base);
	} else if (origin == ENTRY_SIGNAL) { /* to the code that calls sigreturn */
		replace(at, base, ENTRY_JUMP);
	} else if (caller_seen &&
		   (unwind_to_function(at) || (!at->site->named && unwind_to_nearest(at)))) {
		return;
	} else if (origin == ENTRY_EXCEPTION && stack->frames.items[base].entry != ENTRY_UNKNOWN) {
		return; /* Linux's trampolines jump to the real vectors so */
	} else if (!caller_seen || stack->overflowed) { /* or its frame was given up */
		replace(at, base, ENTRY_UNKNOWN);
	} else {
		lose_callers(at);
	}
}

/* The kernel has let interrupted code go on, and perhaps not where it stopped. */
static void come_back(const struct arrival *at)
{
	const struct stack_site *site = at->site;
	struct stack *stack = at->stack;

	if (resumes_exception(at) || return_from_signal(at))
		return;

	/* Strobing looks like a signal where there are no symbols, so those must not pile up. */
	bool may_be_handler = site->named
				      ? site->starts_symbol
				      : !site->after_syscall && !find_origin(stack, ENTRY_SIGNAL);
	bool fixed_up = !stack->paused && site->scope == top(at)->scope;

	if (may_be_handler && !stack_level(stack))
		push(at, ENTRY_SIGNAL);
	else if (!fixed_up)
		lose_callers(at);
}

/* Leaves the frames of an exception, from `index` up, as if it had just been taken. */
static void leave_handler(const struct arrival *at, size_t index)
{
	struct stack *stack = at->stack;

	stack->next_address = stack->frames.items[index].return_address;
	stack->pending = (struct pending_branch){ stack->frames.items[index].cause,
						  stack->frames.items[index].caller };
	unwind(at, index);
}

void stack_chain_exception(struct stacks *stacks, struct stack *stack)
{
	size_t count = find_origin(stack, ENTRY_EXCEPTION);

	leave_handler(&(struct arrival){ stacks, stack, NULL }, count ? count - 1 : 0);
}

/* The index of the frame that an exception return leaves; 0 if none has been seen to begin. */
static size_t handler_index(const struct stack *stack)
{
	const struct stack_frame *frames = stack->frames.items;
	size_t index = stack->frames.count;

	while (index && frames[index - 1].level > stack_level(stack))
		index--;
	if (index < stack->frames.count && frames[index].origin == ENTRY_EXCEPTION)
		return index;
	return subtract_saturating(find_origin(stack, ENTRY_EXCEPTION), 1);
}

static void return_from_exception(const struct arrival *at)
{
	struct stack *stack = at->stack;
	size_t index = handler_index(stack);

	if (index)
		leave_handler(at, index);
	if (stack->replaced && !stack_level(stack)) {
		stack->replaced = false;
		lose_callers(at);
	} else if (is_firmware(at) && !find_origin(stack, ENTRY_EXCEPTION)) {
		bool stays =
			index && !stack->may_switch && stack->next_address == at->site->address;

		stack->may_switch = false;
		if (!index)
			unwind(at, 0);
		if (!stays)
			switch_task(at);
	} else if (index) {
		come_back(at);
	} else if (!return_from_signal(at)) {
		lose_callers(at);
	}
}

/* Flow went into code that the trace does not show, which has now returned or called back. */
static void emerge(const struct arrival *at)
{
	const struct stack_site *site = at->site;

	if (return_by_address(at) || (site->scope == top(at)->scope && !site->starts_symbol) ||
	    unwind_to_function(at))
		return;
	if (top(at)->origin == ENTRY_EXCEPTION && !site->starts_symbol)
		return; /* a vector that cannot be read has jumped on */
	if (site->starts_symbol || (!site->named && site->size))
		push(at, ENTRY_CALLBACK);
	else if (site->named)
		lose_callers(at);
}

/*
 * An address filter pauses at a branch, but strobing pauses anywhere. Once a thread's flow has
 * shown that, whatever fits after a pause may be chance, except the return from an exception.
 */
static bool was_strobed(const struct arrival *at)
{
	struct stack *stack = at->stack;

	if (!stack->pending.flags && !stack_level(stack))
		stack->strobed |= at->site->address != stack->next_address;
	return stack->strobed &&
	       !(branch_is_exception(stack->pending.flags) && resumes_exception(at));
}

/*
 * perf stops a thread's trace beneath Linux's __schedule, and starts it again beneath the same
 * call, in other functions. Those return into it.
 */
static bool wake_up(const struct arrival *at)
{
	struct stack *stack = at->stack;

	for (size_t count = stack->frames.count; count && stack->frames.items[count - 1].level;
	     count--) {
		if (strcmp(name_of(at, &stack->frames.items[count - 1]), "__schedule") == 0) {
			stack_abandon(at->stacks, stack, count);
			push(at, ENTRY_UNKNOWN);
			return true;
		}
	}
	return false;
}

/* After a pause the stack holds only if the thread can have come straight here. */
static bool holds_after_pause(const struct arrival *at)
{
	const struct stack_site *site = at->site;
	struct stack *stack = at->stack;
	unsigned flags = stack->pending.flags;
	bool expected = site->address == stack->next_address;

	switch (flags & BRANCH_KIND) {
	case BRANCH_NONE:
		return expected;
	case BRANCH_JUMP:
	case BRANCH_CONDITIONAL:
		if (!(flags & BRANCH_INDIRECT))
			return site->scope == top(at)->scope || site->starts_symbol ||
			       return_by_address(at);
		emerge(at);
		return true;
	case BRANCH_CALL:
		if (!expected && (site->starts_symbol || !site->named))
			push(at, ENTRY_CALL);
		return expected || site->starts_symbol || !site->named;
	case BRANCH_RETURN:
		if (top_origin(at) != ENTRY_CALLBACK || top(at)->depth == 1)
			return return_by_address(at) || return_from_signal(at);
		unwind(at, base_index(stack));
		emerge(at);
		return true;
	case BRANCH_EXCEPTION_RETURN:
		return_from_exception(at);
		return true;
	default:
		come_back(at);
		return true;
	}
}

static void resume(const struct arrival *at)
{
	struct stack *stack = at->stack;

	stack->gaps += stack->losses != at->stacks->losses;
	if (stack->lost || was_strobed(at)) {
		stack->gaps++;
		stack_abandon(at->stacks, stack, 0);
		push(at, ENTRY_UNKNOWN);
	} else if (stack_level(stack) < top(at)->level) {
		return_from_exception(at);
	} else if (stack_level(stack) > top(at)->level) {
		bool seen = branch_is_exception(stack->pending.flags);

		stack->gaps += !seen;
		open_frame(at, ENTRY_EXCEPTION);
		enter(at, seen ? ENTRY_EXCEPTION : ENTRY_UNKNOWN, site_function(at), 0, seen);
	} else if (!holds_after_pause(at) && !wake_up(at)) {
		stack_finish_return(at->stacks, stack);
		lose_callers(at);
	}
}

static inline void follow(const struct arrival *at)
{
	const struct stack *stack = at->stack;
	unsigned flags = stack->pending.flags, kind = flags & BRANCH_KIND;

	if (unlikely(kind == BRANCH_EXCEPTION_RETURN || stack_level(stack) < top(at)->level) &&
	    flags != BRANCH_RESTORED) {
		return_from_exception(at);
	} else if (kind == BRANCH_CALL) {
		/* A call to the next instruction only reads the program counter. */
		if (at->site->address != stack->next_address || at->site->starts_symbol)
			push(at, ENTRY_CALL);
	} else if (kind == BRANCH_RETURN) {
		if (!return_by_address(at))
			stray_return(at);
	} else if (flags & BRANCH_INDIRECT) {
		if (at->site->scope != top(at)->scope && !at->site->starts_symbol &&
		    !return_by_address(at) && !unwind_to_function(at) && !at->site->named &&
		    in_unwinder(at))
			unwind_to_nearest(at);
	} else if (branch_is_exception(flags)) {
		if (stack_level(stack) || !(stack->context & CONTEXT_LEVEL_KNOWN) ||
		    is_firmware(at))
			push(at, ENTRY_EXCEPTION);
		else
			come_back(at);
	}
}

static __attribute__((noinline)) void apply_rules(struct stacks *stacks, struct stack *stack,
						  struct stack_site *site)
{
	const struct arrival at = { stacks, stack, site };

	if (unlikely(!stack->frames.count))
		push(&at, branch_is_exception(stack->pending.flags) && !stack->paused
				  ? ENTRY_EXCEPTION
				  : ENTRY_UNKNOWN);
	else if (unlikely(stack->paused))
		resume(&at);
	else
		follow(&at);
	settle(&at, site->starts_symbol);
	if (unlikely(stack->paused)) {
		stack->paused = stack->lost = false;
		stack->clock.time = MAX(stack->clock.time, stacks->time);
	}
}

/* Nearly every arrival is a plain call or return, which is taken here as the rules would. */
void stack_arrive(struct stacks *stacks, struct stack *stack, struct stack_site *site)
{
	const struct arrival at = { stacks, stack, site };
	unsigned kind = stack->pending.flags & BRANCH_KIND;
	size_t count = stack->frames.count;

	if (unlikely(stack->paused || count < 2 || stack_level(stack) != top(&at)->level)) {
		apply_rules(stacks, stack, site);
	} else if (kind == BRANCH_CALL && site->function && !site->chain &&
		   site->address != stack->next_address) {
		open_frame(&at, ENTRY_CALL);
		enter(&at, ENTRY_CALL, site->function, 0, true);
	} else if (kind == BRANCH_RETURN && top(&at)->return_address == site->address &&
		   site->address && top(&at)[-1].scope == site->scope &&
		   top(&at)[-1].chain == site->chain) {
		pop(stacks, stack, true);
		site->resumed_function = top(&at)->function;
		site->resumed_depth = (uint32_t)count - 1;
	} else {
		apply_rules(stacks, stack, site);
	}
	stack->pending.flags = 0;
}

void stack_restore(struct stacks *stacks, struct stack *stack, struct stack_site *site,
		   struct stack_site *caller, const struct mark *mark)
{
	const struct arrival at = { stacks, stack, site };
	bool begins = mark->number & FRAME_MARK_BEGINS;

	stack->pending.from = (struct place){ 0 };
	stack->next_address = 0;
	if (caller) {
		stack->pending.from =
			(struct place){ caller->block, caller->size - caller->last_size, NULL };
		stack->next_address = caller->address + caller->size;
		if (stack->frames.count)
			settle(&(struct arrival){ stacks, stack, caller }, false);
	}
	if (mark->detail == ENTRY_JUMP && stack->frames.count) {
		settle(&at, begins);
		return;
	}
	open_frame(&at, mark->detail)->level =
		mark->number >> FRAME_MARK_LEVEL_SHIFT & CONTEXT_LEVEL;
	enter(&at, begins ? mark->detail : ENTRY_UNKNOWN, site_function(&at), 0, begins);
}
