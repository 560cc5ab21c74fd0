/* Between stack.c, which finds where flow may change function, and the rules for what it did. */
#pragma once

#include "flow/stack.h"

/* How a thread left the last code that it was seen in. */
enum departure {
	DEPART_ONWARD, /* to `next_address` */
	DEPART_JUMP,
	DEPART_INDIRECT_JUMP,
	DEPART_CALL, /* to return to `next_address` */
	DEPART_RETURN,
	DEPART_EXCEPTION, /* to return to `next_address` */
	DEPART_EXCEPTION_RETURN,
	DEPART_UNSEEN, /* into flow that was left out, and may come back to `next_address` */
};

/*
 * A place that flow arrives at. Its scope is its symbol, or else all the code without one in its
 * image: a jump within a scope is taken to stay in its function.
 */
struct stack_site {
	uint64_t address;
	uint32_t size;
	uint32_t function, scope; /* the scope is 0 until the site has been looked at */

	/* The frame that was last returned to here, which is where a longjmp to here belongs. */
	uint32_t resumed_function;
	uint16_t resumed_depth;

	uint8_t kind;
	bool named, starts_symbol, after_syscall;
	bool mixed; /* its block runs on into another scope */
};

/* Brings the stack to the site, from where its thread departed. */
void stack_arrive(const struct stacks *stacks, struct stack *stack, struct stack_site *site);

/* Leaves frames until `depth` remain. */
void stack_unwind(const struct stacks *stacks, struct stack *stack, size_t depth);
