/* Private to stack.c, which finds where flow may change frame, and the rules for what it did. */
#pragma once

#include "flow/stack_state.h"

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

/* Brings the stack to the site, by its pending branch. */
void stack_arrive(struct stacks *stacks, struct stack *stack, struct stack_site *site);

/* A handler has returned, and another begins before the interrupted code goes on. */
void stack_chain_exception(struct stacks *stacks, struct stack *stack);

/* Adds the frame of a MARK_FRAME. `caller` is the site of its call, or NULL. */
void stack_restore(struct stacks *stacks, struct stack *stack, struct stack_site *site,
		   struct stack_site *caller, const struct mark *mark);

/* If the last instruction was a return, ends its call, though its target will not be seen. */
void stack_finish_return(struct stacks *stacks, struct stack *stack);

/* Leaves frames whose end was not seen, until `count` remain. */
void stack_abandon(struct stacks *stacks, struct stack *stack, size_t count);
