/*
 * Trace holds no stack pointer, so frames are recognised by return address, and failing that by
 * function. When neither fits, the callers are forgotten and not guessed.
 */
#include "flow/stack_rules.h"

#include "flow/rtos.h"

static enum entry top_origin(const struct arrival *at)
{
	return at->stack->frames.items[base_index(at->stack)].origin;
}

static const char *name_of(const struct arrival *at, const struct stack_frame *frame)
{
	return function_name(at->stacks->functions, frame->function);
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
		frame_open(at, ENTRY_UNKNOWN);
	frame_enter(at, ENTRY_UNKNOWN, site_function(at), 0, at->site->starts_symbol);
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
			frames_unwind(at, index);
			at->site->resumed_function = top_frame(at)->function;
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
			frames_unwind(at, index);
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
		frames_unwind(at, count);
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
		frames_unwind(at, count);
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

/*
 * A return to where no frame expects one. From the first frame of a handler it is a jump: Linux's
 * trampolines reach the real vectors so.
 */
static void stray_return(const struct arrival *at)
{
	struct stack *stack = at->stack;
	size_t base = base_index(stack);
	enum entry origin = top_origin(at);
	bool caller_seen = origin != ENTRY_UNKNOWN && origin != ENTRY_EXCEPTION;

	if (!base && stack->rtos_task == RTOS_UNDECIDED) {
		rtos_return(at);
	} else if (base && (origin == ENTRY_CALLBACK ||
			    (origin == ENTRY_UNKNOWN &&
			     stack->frames.items[base - 1].scope == at->site->scope))) {
		frames_unwind(at, base);
	} else if (origin == ENTRY_SIGNAL) { /* to the code that calls sigreturn */
		frames_replace(at, base, ENTRY_JUMP);
	} else if (caller_seen) {
		if (unwind_to_function(at) || (!at->site->named && unwind_to_nearest(at)))
			return;
		if (stack->overflowed) /* its frame was given up */
			frames_replace(at, base, ENTRY_UNKNOWN);
		else
			lose_callers(at);
	} else if (origin == ENTRY_UNKNOWN || stack->frames.items[base].entry == ENTRY_UNKNOWN) {
		frames_replace(at, base, ENTRY_UNKNOWN);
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
	bool fixed_up = !stack->paused && site->scope == top_frame(at)->scope;

	if (may_be_handler && !stack_level(stack))
		frame_push(at, ENTRY_SIGNAL);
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
	frames_unwind(at, index);
}

void stack_leave_handler(struct stacks *stacks, struct stack *stack)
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
	} else if (rtos_may_run(at) && !find_origin(stack, ENTRY_EXCEPTION)) {
		bool stays =
			index && !stack->may_switch && stack->next_address == at->site->address;

		stack->may_switch = false;
		if (!index)
			frames_unwind(at, 0);
		if (!stays)
			rtos_switch_task(at);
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

	if (return_by_address(at) ||
	    (site->scope == top_frame(at)->scope && !site->starts_symbol) || unwind_to_function(at))
		return;
	if (top_frame(at)->origin == ENTRY_EXCEPTION && !site->starts_symbol)
		return; /* a vector that cannot be read has jumped on */
	if (site->starts_symbol || (!site->named && site->size))
		frame_push(at, ENTRY_CALLBACK);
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
			frame_push(at, ENTRY_UNKNOWN);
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
			return site->scope == top_frame(at)->scope || site->starts_symbol ||
			       return_by_address(at);
		emerge(at);
		return true;
	case BRANCH_CALL:
		if (!expected && (site->starts_symbol || !site->named))
			frame_push(at, ENTRY_CALL);
		return expected || site->starts_symbol || !site->named;
	case BRANCH_RETURN:
		if (top_origin(at) != ENTRY_CALLBACK || top_frame(at)->depth == 1)
			return return_by_address(at) || return_from_signal(at);
		frames_unwind(at, base_index(stack));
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
		frame_push(at, ENTRY_UNKNOWN);
	} else if (stack_level(stack) < top_frame(at)->level) {
		return_from_exception(at);
	} else if (stack_level(stack) > top_frame(at)->level) {
		bool seen = branch_is_exception(stack->pending.flags);

		stack->gaps += !seen;
		frame_open(at, ENTRY_EXCEPTION);
		frame_enter(at, seen ? ENTRY_EXCEPTION : ENTRY_UNKNOWN, site_function(at), 0, seen);
	} else if (!holds_after_pause(at) && !wake_up(at)) {
		stack_finish_return(at->stacks, stack);
		lose_callers(at);
	}
}

static inline void follow(const struct arrival *at)
{
	const struct stack *stack = at->stack;
	unsigned flags = stack->pending.flags, kind = flags & BRANCH_KIND;

	if (unlikely(kind == BRANCH_EXCEPTION_RETURN ||
		     stack_level(stack) < top_frame(at)->level) &&
	    flags != BRANCH_RESTORED) {
		return_from_exception(at);
	} else if (kind == BRANCH_CALL) {
		/* A call to the next instruction only reads the program counter. */
		if (at->site->address != stack->next_address || at->site->starts_symbol)
			frame_push(at, ENTRY_CALL);
	} else if (kind == BRANCH_RETURN) {
		if (!return_by_address(at))
			stray_return(at);
	} else if (flags & BRANCH_INDIRECT) {
		if (at->site->scope != top_frame(at)->scope && !at->site->starts_symbol &&
		    !return_by_address(at) && !unwind_to_function(at) && !at->site->named &&
		    in_unwinder(at))
			unwind_to_nearest(at);
	} else if (branch_is_exception(flags)) {
		if (stack_level(stack) || !(stack->context & CONTEXT_LEVEL_KNOWN) ||
		    rtos_may_run(at))
			frame_push(at, ENTRY_EXCEPTION);
		else
			come_back(at);
	}
}

static __attribute__((noinline)) void apply_rules(struct stacks *stacks, struct stack *stack,
						  struct stack_site *site)
{
	const struct arrival at = { stacks, stack, site };

	stack->replaced &= stack->frames.count && !stack->lost;
	if (unlikely(!stack->frames.count))
		frame_push(&at, branch_is_exception(stack->pending.flags) && !stack->paused
					? ENTRY_EXCEPTION
					: ENTRY_UNKNOWN);
	else if (unlikely(stack->paused))
		resume(&at);
	else
		follow(&at);
	frames_settle(&at, site->starts_symbol);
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
	bool is_plain = !stack->paused && count > 1 && stack_level(stack) == top_frame(&at)->level;

	if (is_plain && kind == BRANCH_CALL && site->function && !site->chain &&
	    site->address != stack->next_address) {
		frame_open(&at, ENTRY_CALL);
		frame_enter(&at, ENTRY_CALL, site->function, 0, true);
	} else if (is_plain && kind == BRANCH_RETURN &&
		   top_frame(&at)->return_address == site->address && site->address &&
		   top_frame(&at)[-1].scope == site->scope &&
		   top_frame(&at)[-1].chain == site->chain) {
		frame_pop(stacks, stack, true);
		site->resumed_function = top_frame(&at)->function;
		site->resumed_depth = (uint32_t)count - 1;
	} else {
		apply_rules(stacks, stack, site);
	}
	stack->pending.flags = 0;
}
