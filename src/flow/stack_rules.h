/* Private to the stacks: what each kind of branch does to one. */
#pragma once

#include "flow/stack_frames.h"

/* Brings the stack to the site, by its pending branch. */
void stack_arrive(struct stacks *stacks, struct stack *stack, struct stack_site *site);

/* A handler has returned, though the interrupted code is not seen to go on. */
void stack_leave_handler(struct stacks *stacks, struct stack *stack);
