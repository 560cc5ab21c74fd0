/*
 * The analyzer's copy of a trace unit's return stack. A unit has at most 15 entries, so it never
 * predicts a return that this one has dropped. A zeroed one is empty.
 */
#pragma once

#include "base/util.h"

#define RETURN_STACK_SIZE 16

struct return_stack {
	struct return_address {
		uint64_t address; /* bit 0 is set for Thumb */
		bool is_64_bit;
	} entries[RETURN_STACK_SIZE];
	unsigned top, depth;
	bool pop_pending; /* an indirect branch went to the top, unless an address packet follows */
};

static inline void return_stack_push(struct return_stack *stack, uint64_t address, bool is_64_bit)
{
	stack->top = (stack->top + 1) % RETURN_STACK_SIZE;
	stack->entries[stack->top] = (struct return_address){ address, is_64_bit };
	stack->depth += stack->depth < RETURN_STACK_SIZE;
}

/* Fails, changing nothing, if the stack is empty or its top is of the other execution state. */
static inline bool return_stack_pop(struct return_stack *stack, bool is_64_bit, uint64_t *address)
{
	if (!stack->depth || stack->entries[stack->top].is_64_bit != is_64_bit)
		return false;
	*address = stack->entries[stack->top].address;
	stack->top = (stack->top + RETURN_STACK_SIZE - 1) % RETURN_STACK_SIZE;
	stack->depth--;
	stack->pop_pending = false;
	return true;
}

static inline void return_stack_flush(struct return_stack *stack)
{
	stack->depth = 0;
	stack->pop_pending = false;
}

static inline bool return_stacks_agree(struct return_stack a, struct return_stack b)
{
	if (a.depth != b.depth || a.pop_pending != b.pop_pending)
		return false;
	while (a.depth) {
		bool is_64_bit = a.entries[a.top].is_64_bit;
		uint64_t left = 0, right = 0;

		return_stack_pop(&a, is_64_bit, &left);
		if (!return_stack_pop(&b, is_64_bit, &right) || left != right)
			return false;
	}
	return true;
}
