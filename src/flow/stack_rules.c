/*
 * Trace holds no stack pointer, so frames are recognised by return address, and failing that by
 * function. When neither fits, the callers are forgotten and not guessed.
 */
#include "flow/stack_rules.h"

struct arrival {
	const struct stacks *stacks;
	struct stack *stack;
	struct stack_site *site;
};

static inline void pop(const struct stacks *stacks, struct stack *stack)
{
	if (stacks->visitor)
		stacks->visitor->leave(stacks->self, stack);
	stack->frames.count--;
}

void stack_unwind(const struct stacks *stacks, struct stack *stack, size_t depth)
{
	while (stack->frames.count > depth)
		pop(stacks, stack);
}

static inline struct stack_frame *top(const struct arrival *at)
{
	return vec_last(&at->stack->frames);
}

/* Gives the site's function the frame above the last, whose addresses are already set. */
static inline void enter(const struct arrival *at, enum entry entry)
{
	struct stack_frame *frame = &at->stack->frames.items[at->stack->frames.count++];

	frame->instructions = 0;
	frame->function = at->site->function;
	frame->scope = at->site->scope;
	if (at->stacks->visitor)
		at->stacks->visitor->enter(at->stacks->self, at->stack, entry);
}

static inline void push(const struct arrival *at, enum entry entry)
{
	struct stack *stack = at->stack;
	bool seen = entry != ENTRY_CALLBACK && entry != ENTRY_UNKNOWN;

	if (unlikely(stack->frames.count == STACK_MAX_DEPTH)) {
		pop(at->stacks, stack);
		stack->overflowed = true;
	}

	struct stack_frame *frame = vec_reserve(&stack->frames, 1);

	frame->return_address = seen ? stack->next_address : 0;
	frame->entry = (uint8_t)entry;
	enter(at, entry);
}

static void replace(const struct arrival *at, enum entry entry)
{
	pop(at->stacks, at->stack);
	enter(at, entry);
}

/* The depth of the innermost frame that was made so; 0 if there is none. */
static size_t find_entry(const struct stack *stack, enum entry entry)
{
	size_t depth = stack->frames.count;

	while (depth && stack->frames.items[depth - 1].entry != entry)
		depth--;
	return depth;
}

static bool in_kernel(const struct stack *stack)
{
	return stack->context & CONTEXT_LEVEL;
}

/* What the kernel does to its own stack leaves the interrupted one as it was. */
static void lose_callers(const struct arrival *at)
{
	size_t kept = in_kernel(at->stack) ? find_entry(at->stack, ENTRY_EXCEPTION) : 0;

	stack_unwind(at->stacks, at->stack, kept);
	at->stack->overflowed = false;
	if (kept)
		replace(at, ENTRY_UNKNOWN);
	else
		push(at, ENTRY_UNKNOWN);
}

/* A system call that is restarted resumes one instruction early. */
static bool resumes(uint64_t interrupted, uint64_t address)
{
	return interrupted - address <= 4;
}

static inline bool return_by_address(const struct arrival *at)
{
	struct stack *stack = at->stack;

	for (size_t depth = stack->frames.count - 1; depth; depth--) {
		const struct stack_frame *frame = &stack->frames.items[depth];

		if (frame->return_address == at->site->address) {
			stack_unwind(at->stacks, stack, depth);
			at->site->resumed_function = top(at)->function;
			at->site->resumed_depth = (uint16_t)depth;
			return true;
		}
		if (frame->entry == ENTRY_EXCEPTION)
			break;
	}
	return false;
}

static bool return_from_signal(const struct arrival *at)
{
	for (size_t depth = at->stack->frames.count - 1; depth; depth--) {
		const struct stack_frame *frame = &at->stack->frames.items[depth];

		if (frame->entry == ENTRY_SIGNAL &&
		    resumes(frame->return_address, at->site->address)) {
			stack_unwind(at->stacks, at->stack, depth);
			return true;
		}
	}
	return false;
}

/* The depth of the innermost frame of a function, within the current exception; or 0. */
static size_t find_function(const struct stack *stack, uint32_t function)
{
	for (size_t depth = stack->frames.count; depth; depth--) {
		const struct stack_frame *frame = &stack->frames.items[depth - 1];

		if (frame->function == function)
			return depth;
		if (frame->entry == ENTRY_EXCEPTION)
			break;
	}
	return 0;
}

/* longjmp goes where setjmp once returned, and an unwinder to the middle of a function. */
static bool unwind_to_function(const struct arrival *at)
{
	const struct stack_site *site = at->site;
	struct stack *stack = at->stack;
	size_t depth = site->resumed_depth;

	if (site->starts_symbol || (!site->named && !depth))
		return false;

	uint32_t function = site->named ? site->function : site->resumed_function;

	if (!depth || depth > stack->frames.count ||
	    stack->frames.items[depth - 1].function != function)
		depth = find_function(stack, function);
	if (depth)
		stack_unwind(at->stacks, stack, depth);
	return depth;
}

/* Without symbols, a landing pad belongs to the function that starts closest before it. */
static bool unwind_to_nearest(const struct arrival *at)
{
	uint64_t target = stacks_function(at->stacks, at->site->function)->offset, best = 0;
	size_t depth = 0;

	vec_each(frame, &at->stack->frames) {
		uint64_t start = stacks_function(at->stacks, frame->function)->offset;

		if (frame->entry == ENTRY_EXCEPTION)
			best = depth = 0;
		if (frame->scope == at->site->scope && start <= target && start >= best) {
			best = start;
			depth = (size_t)(frame - at->stack->frames.items) + 1;
		}
	}
	if (depth)
		stack_unwind(at->stacks, at->stack, depth);
	return depth;
}

/* From GCC 14 on, these reach a landing pad by an indirect jump, and not by a return. */
static bool in_unwinder(const struct arrival *at)
{
	static const char *const names[] = { "_Unwind_RaiseException", "_Unwind_ForcedUnwind",
					     "_Unwind_Resume", "_Unwind_Resume_or_Rethrow" };
	uint32_t symbol = stacks_function(at->stacks, top(at)->function)->symbol;

	for (size_t i = 0; symbol && i < ARRAY_SIZE(names); i++)
		if (strcmp(at->stacks->reader->catalog.symbols.items[symbol].name, names[i]) == 0)
			return true;
	return false;
}

/* A return to where no frame expects one. */
static void stray_return(const struct arrival *at)
{
	enum entry entry = top(at)->entry;
	bool caller_seen = entry != ENTRY_UNKNOWN && entry != ENTRY_EXCEPTION;

	if (entry == ENTRY_CALLBACK && at->stack->frames.count > 1)
		pop(at->stacks, at->stack);
	else if (entry == ENTRY_SIGNAL) /* to the code that calls sigreturn */
		replace(at, ENTRY_JUMP);
	else if (caller_seen &&
		 (unwind_to_function(at) || (!at->site->named && unwind_to_nearest(at))))
		return;
	else if (!caller_seen || at->stack->overflowed) /* or its frame was given up */
		replace(at, ENTRY_UNKNOWN);
	else
		lose_callers(at);
}

/* The kernel has let interrupted code go on, and perhaps not where it stopped. */
static void come_back(const struct arrival *at)
{
	const struct stack_site *site = at->site;
	struct stack *stack = at->stack;

	if (resumes(stack->next_address, site->address) || return_from_signal(at))
		return;

	/* Strobing looks like a signal where there are no symbols, so those must not pile up. */
	bool may_be_handler = site->named
				      ? site->starts_symbol
				      : !site->after_syscall && !find_entry(stack, ENTRY_SIGNAL);
	bool fixed_up = !stack->paused && site->scope == top(at)->scope;

	if (may_be_handler && !in_kernel(stack))
		push(at, ENTRY_SIGNAL);
	else if (!fixed_up)
		lose_callers(at);
}

static void return_from_exception(const struct arrival *at)
{
	struct stack *stack = at->stack;
	size_t depth = find_entry(stack, ENTRY_EXCEPTION);

	if (depth > 1) {
		stack->next_address = stack->frames.items[depth - 1].return_address;
		stack_unwind(at->stacks, stack, depth - 1);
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

	if (stack->departure == DEPART_ONWARD && !in_kernel(stack))
		stack->strobed |= at->site->address != stack->next_address;
	return stack->strobed && !(stack->departure == DEPART_EXCEPTION &&
				   resumes(stack->next_address, at->site->address));
}

/* After a pause the stack holds only if the thread can have come straight here. */
static void resume(const struct arrival *at)
{
	const struct stack_site *site = at->site;
	bool expected = site->address == at->stack->next_address, holds = true;

	switch (at->stack->departure) {
	case DEPART_ONWARD:
	case DEPART_UNSEEN:
		holds = expected;
		break;
	case DEPART_JUMP:
		holds = site->scope == top(at)->scope || site->starts_symbol ||
			return_by_address(at);
		break;
	case DEPART_INDIRECT_JUMP:
		emerge(at);
		break;
	case DEPART_CALL:
		holds = expected || site->starts_symbol || !site->named;
		if (holds && !expected)
			push(at, ENTRY_CALL);
		break;
	case DEPART_RETURN:
		if (top(at)->entry == ENTRY_CALLBACK && at->stack->frames.count > 1) {
			pop(at->stacks, at->stack);
			emerge(at);
		} else {
			holds = return_by_address(at) || return_from_signal(at);
		}
		break;
	case DEPART_EXCEPTION:
		come_back(at);
		break;
	default:
		return_from_exception(at);
	}
	if (!holds)
		lose_callers(at);
}

static inline void follow(const struct arrival *at)
{
	const struct stack *stack = at->stack;

	if (stack->departure == DEPART_CALL) {
		/* A call to the next instruction only reads the program counter. */
		if (at->site->address != stack->next_address || at->site->starts_symbol)
			push(at, ENTRY_CALL);
	} else if (stack->departure == DEPART_RETURN) {
		if (!return_by_address(at))
			stray_return(at);
	} else if (stack->departure == DEPART_INDIRECT_JUMP) {
		if (at->site->scope != top(at)->scope && !at->site->starts_symbol &&
		    !return_by_address(at) && !unwind_to_function(at) && !at->site->named &&
		    in_unwinder(at))
			unwind_to_nearest(at);
	} else if (stack->departure == DEPART_EXCEPTION) {
		if (in_kernel(stack) || !(stack->context & CONTEXT_LEVEL_KNOWN))
			push(at, ENTRY_EXCEPTION);
		else
			come_back(at);
	} else if (stack->departure == DEPART_EXCEPTION_RETURN) {
		return_from_exception(at);
	}
}

void stack_arrive(const struct stacks *stacks, struct stack *stack, struct stack_site *site)
{
	const struct arrival at = { stacks, stack, site };

	if (unlikely(stack->paused) && stack->frames.count && was_strobed(&at))
		stack_unwind(stacks, stack, 0);
	if (unlikely(!stack->frames.count))
		push(&at, ENTRY_UNKNOWN);
	else if (unlikely(stack->paused))
		resume(&at);
	else
		follow(&at);
	if (top(&at)->scope != site->scope)
		replace(&at, ENTRY_JUMP);
	stack->paused = false;
	stack->departure = DEPART_ONWARD;
}
