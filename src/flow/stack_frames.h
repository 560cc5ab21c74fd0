/* Private to the stacks: the sites that flow arrives at, and how frames are entered and left. */
#pragma once

#include "flow/stack_state.h"

#define ALWAYS_INLINE inline __attribute__((always_inline))

/* A wider load of fields that were just stored one by one would stall, at every call. */
#define LOAD(field) (*(const volatile __typeof__(field) *)&(field))

/*
 * A place that flow arrives at. Its scope is its function, or else all the code without one in its
 * image: a jump within a scope is taken to stay in its frame.
 */
struct stack_site {
	uint64_t address;
	uint32_t scope;	   /* 0 until the site has been looked at */
	uint32_t chain;	   /* the cold part and inlined functions that it lies in, or 0 */
	uint32_t function; /* 0 until it is needed, where there is no symbol */
	uint32_t block, at;
	uint32_t count;	    /* of instructions, up to the next part */
	uint32_t next_part; /* its index in the stacks' parts, plus one; or 0 */

	/* Of the whole block. */
	uint32_t size;
	uint8_t last_size, branch_flags;

	bool named, starts_symbol, after_syscall;

	/* The frame that was last returned to here, which is where a longjmp to here belongs. */
	uint32_t resumed_function, resumed_depth;
};

/* Scopes and chains are numbered apart in their two low bits. */
enum {
	OF_SYMBOL,
	OF_IMAGE,
	OF_CHAIN,
	OF_BITS = 2
};

static inline bool scope_is_unnamed(uint32_t scope)
{
	return scope % (1 << OF_BITS) == OF_IMAGE;
}

/* A cold part or an inlined function, within the ones around it. IDs count from 1. */
struct stack_chain {
	struct chain_key {
		uint32_t scope, outer, function, entry;
	} key;
};

/* A pending branch's flags have these meanings too, in a stack. */
enum {
	/* Into flow that was left out, and that may come back to `next_address`. */
	BRANCH_UNSEEN = BRANCH_STOPS,

	/* cs-filter has just given the frames, so the next step needs no rule. */
	BRANCH_RESTORED = BRANCH_STARTS,
};

static inline unsigned stack_level(const struct stack *stack)
{
	return stack->context & CONTEXT_LEVEL_KNOWN ? stack->context & CONTEXT_LEVEL : 0;
}

/* A stack that is being brought to a site. */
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

static inline void frame_pop(const struct stacks *stacks, struct stack *stack, bool returned)
{
	vec_last(&stack->frames)->returned = returned;
	if (stacks->visitor.leave)
		stacks->visitor.leave(stacks->self, stack);
	stack->frames.count--;
}

/* Leaves frames whose end was not seen, until `count` remain. */
void stack_abandon(struct stacks *stacks, struct stack *stack, size_t count);

/* Leaves frames that have ended, until `count` remain. */
static inline void frames_unwind(const struct arrival *at, size_t count)
{
	while (at->stack->frames.count > count)
		frame_pop(at->stacks, at->stack, true);
}

static inline struct stack_frame *top_frame(const struct arrival *at)
{
	return vec_last(&at->stack->frames);
}

/* The index of the first frame that shares the machine's innermost one. */
static inline size_t base_index(const struct stack *stack)
{
	size_t index = stack->frames.count - 1;

	while (index && stack->frames.items[index - 1].depth == stack->frames.items[index].depth)
		index--;
	return index;
}

/* The index of the function whose cold part and inlined functions lie above it. */
static inline size_t function_index(const struct stack *stack)
{
	size_t index = stack->frames.count - 1;

	while (stack->frames.items[index].chain)
		index--;
	return index;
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
static ALWAYS_INLINE void frame_enter(const struct arrival *at, enum entry entry, uint32_t function,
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

/* Readies a new frame of the machine, for frame_enter(). */
static ALWAYS_INLINE struct stack_frame *frame_open(const struct arrival *at, enum entry origin)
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

static inline void frame_push(const struct arrival *at, enum entry entry)
{
	frame_open(at, entry);
	frame_enter(at, entry, site_function(at), 0,
		    entry != ENTRY_UNKNOWN || at->site->starts_symbol);
}

/* Puts the site's function in the place of the frame at `index`, and of those above it. */
void frames_replace(const struct arrival *at, size_t index, enum entry entry);

/*
 * Makes the innermost frames those of the site, which no call or return led to. If that enters a
 * function, `begins` says whether a call of it does.
 */
void frames_settle(const struct arrival *at, bool begins);

/* Adds the frame of a MARK_FRAME. `caller` is the site of its call, or NULL. */
void stack_restore(struct stacks *stacks, struct stack *stack, struct stack_site *site,
		   struct stack_site *caller, const struct mark *mark);

/* If the last instruction was a return, ends its call, though its target will not be seen. */
void stack_finish_return(struct stacks *stacks, struct stack *stack);
