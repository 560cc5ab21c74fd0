/*
 * Each thread's call stack, rebuilt from decoded flow. It is the stack that the machine has: a tail
 * call replaces its caller. Symbols sharpen it, but are not needed.
 */
#pragma once

#include "flow/threads.h"
#include "stream/flow_reader.h"

/* A call that would make a stack deeper replaces its innermost frame. */
#define STACK_MAX_DEPTH 4096

/* How flow came to a function. */
enum entry {
	ENTRY_CALL,
	ENTRY_JUMP,	 /* a tail call, a PLT stub's jump, or running on into it */
	ENTRY_EXCEPTION, /* it handles one */
	ENTRY_SIGNAL,
	ENTRY_CALLBACK, /* from code that is not traced, or cannot be read */
	ENTRY_UNKNOWN,	/* it was already running: its callers have not been seen */
};

/* A symbol; or, where code has none, the place in its image at which flow entered it. */
struct stack_function {
	uint64_t offset;
	uint32_t image, symbol;
};

struct stack_frame {
	uint64_t return_address; /* after the call, or the interrupted instruction; 0 if not seen */
	uint64_t instructions;	 /* that have run in the function itself */
	uint32_t function;	 /* for stacks_function() */
	uint32_t tag;		 /* the visitor's own */
	uint8_t entry;		 /* what made the frame; a jump leaves this as it is */

	/* private */
	uint32_t scope;
};

/* Flow with no TID, and a CPU's idle task, count as one thread for each source. */
struct stack {
	int32_t pid, tid;
	uint32_t task;
	uint16_t source;		/* where it last ran */
	uint64_t time;			/* when it did */
	uint64_t instructions;		/* that it has run */
	VEC(struct stack_frame) frames; /* outermost first */

	/* private */
	uint64_t program;
	uint64_t next_address;
	uint8_t departure, context;
	bool paused, overflowed;
	bool strobed; /* its trace has been seen to skip code of its own */
};

/* In both callbacks the frame in question is the stack's last. */
struct stack_visitor {
	void (*enter)(void *self, struct stack *stack, enum entry entry);
	void (*leave)(void *self, struct stack *stack);
};

/* For one stream. All members are private. */
struct stacks {
	const struct flow_reader *reader;
	const struct stack_visitor *visitor;
	void *self;
	struct thread_table threads;
	struct table functions;
	VEC(struct stack *) by_source;
	VEC(struct stack_site) sites;	  /* by block */
	VEC(struct stack_stride) strides; /* by step */
};

/* The visitor may be NULL. The reader's own visitor need not follow. */
void stacks_init(struct stacks *stacks, const struct flow_reader *reader,
		 const struct stack_visitor *visitor, void *self);

/* Leaves every frame that is still open. The reader must still be there. */
void stacks_free(struct stacks *stacks);

/* The next three take what a flow_visitor is given. Steps may come in any portions of one or more.
 */
void stacks_steps(struct stacks *stacks, const struct track *track, const uint32_t *steps,
		  size_t count);
void stacks_mark(struct stacks *stacks, const struct track *track, const struct mark *mark);
void stacks_reset(struct stacks *stacks);

/*
 * The stack in which a source's last step ran: a call or return takes effect at its target. So a
 * call chain is an address in that step, and then each frame's return address.
 */
static inline const struct stack *stacks_on(const struct stacks *stacks, uint16_t source)
{
	return stacks->by_source.items[source];
}

static inline const struct stack_function *stacks_function(const struct stacks *stacks,
							   uint32_t function)
{
	return (const struct stack_function *)stacks->functions.entries + function;
}
