/*
 * Each thread's call stack, rebuilt from decoded flow. Symbols sharpen it, but are not needed.
 * cs-calls(1) gives the rules, and stack_state.h the types. To read a stream's calls and nothing
 * else, see call_reader.h.
 *
 * Call stacks_init(); give stacks_steps(), stacks_mark() and stacks_reset() what a flow_visitor is
 * given, but for a shard's lead-in; and call stacks_free() before the reader is freed. Nothing here
 * fails.
 */
#pragma once

#include "flow/stack_state.h"

/* The visitor may be NULL. The stacks must stay where they are. */
void stacks_init(struct stacks *stacks, const struct flow_reader *reader,
		 const struct stack_visitor *visitor, void *self);

/* Leaves every frame that is still open. */
void stacks_free(struct stacks *stacks);

/* Takes one step or more. Returns how many it ran: all of them, unless the visitor stopped it. */
size_t stacks_steps(struct stacks *stacks, const struct track *track, const uint32_t *steps,
		    size_t count);
void stacks_mark(struct stacks *stacks, const struct track *track, const struct mark *mark);
void stacks_reset(struct stacks *stacks);

/*
 * The stack of the track's thread, brought to the start of the block that it goes to next, without
 * running that. Block 0 leaves it as it is.
 */
struct stack *stacks_reach(struct stacks *stacks, const struct track *track, uint32_t block);

/*
 * The stack in which a source's last step ran, or NULL: a call or return takes effect at its
 * target. So a call chain is an address in that step, and then each return address that is not 0.
 */
static inline struct stack *stacks_on(const struct stacks *stacks, uint16_t source)
{
	return source < stacks->by_source.count ? stacks->by_source.items[source] : NULL;
}
