/* Frames, stacks, and the set of a stream's stacks. stack.h has the functions that keep them. */
#pragma once

#include "flow/branch.h"
#include "flow/functions.h"
#include "flow/share.h"
#include "flow/threads.h"

/* As many frames as 8 MiB of stack can hold. A deeper call replaces the innermost one. */
#define STACK_MAX_DEPTH (1u << 19)

/* How flow came to a frame. MARK_FRAME numbers the first six alike. */
enum entry {
	ENTRY_CALL,
	ENTRY_JUMP,	 /* a tail call, a PLT stub's jump, or running on into it */
	ENTRY_EXCEPTION, /* it handles one */
	ENTRY_SIGNAL,
	ENTRY_CALLBACK, /* from code that is not traced, or cannot be read */
	ENTRY_UNKNOWN,	/* it was already running: its callers have not been seen */
	ENTRY_PART,	/* the .cold part of the function beneath it */
	ENTRY_INLINED,
};

/* The bits of MARK_FRAME's number. */
enum {
	FRAME_MARK_BEGINS = 1 << 0, /* the next step is the call's first */
	FRAME_MARK_LEVEL_SHIFT = 1,
};

/* What a thread has run so far. Without a sharer, cycles and `running` stay 0. */
struct stack_clock {
	uint64_t instructions, cycles;
	uint64_t running; /* nanoseconds of traced flow */
	uint64_t time;	  /* the stream's, in nanoseconds; it never decreases */
};

/*
 * Frames with one `depth` share a frame of the machine: the first is the function that was called,
 * and the others are its tail calls, cold parts and inlined functions. Only the first has a
 * `caller`, a `return_address` and an `origin`.
 */
struct stack_frame {
	uint64_t return_address; /* after the call, or the interrupted instruction; 0 if not seen */
	uint32_t function;	 /* its ID in the stacks' functions */
	uint32_t depth;		 /* from 1 */
	uint8_t entry;
	uint8_t origin;	 /* the entry that made the machine's frame; a jump leaves it as it is */
	uint8_t cause;	 /* of ENTRY_EXCEPTION: the kind of branch that it was, or 0 */
	uint8_t level;	 /* the exception level */
	bool returned;	 /* in leave(): the call's end was seen */
	uint32_t tag;	 /* the visitor's own */
	uint64_t number; /* among the calls of its name, from 1; 0 if its start was not seen */
	struct stack_clock start; /* its thread's, at its first instruction */
	struct place entered;
	struct place caller; /* the call, the tail call's jump, or the interrupted instruction */

	/* private */
	uint32_t scope, chain;
	uint32_t gaps;
};

/*
 * A thread, or the task that an RTOS is running in its place. Flow with no TID, and a CPU's idle
 * task, count as one thread for each source.
 */
struct stack {
	int32_t pid, tid;
	uint32_t task;
	uint32_t rtos_task; /* from 0; or RTOS_UNDECIDED */
	uint16_t source;    /* where it last ran */
	uint8_t context;
	bool paused;   /* its flow has stopped, or another thread has taken its source */
	bool lost;     /* its flow has since been lost, so the frames are out of date */
	uint64_t turn; /* the greatest is the one that ran last */
	uint64_t tag;  /* the visitor's own */
	struct stack_clock clock;
	VEC(struct stack_frame) frames; /* outermost first */

	/* Its last instruction and how it left; after an exception, where that will return. */
	struct pending_branch pending;

	/* private */
	uint64_t program, next_address;
	uint32_t next_frame; /* in which a step would change nothing */
	uint64_t resumed_at; /* of an undecided task */
	uint32_t returns;    /* that an undecided task has made into callers that it lacks */
	uint32_t gaps;	     /* that have touched it */
	uint32_t losses;     /* the stacks', when it last ran */
	bool overflowed;
	bool strobed;	 /* its trace has been seen to skip code of its own */
	bool replaced;	 /* an exec has replaced the user code beneath its kernel frames */
	bool may_switch; /* the exception that it is in is one that an RTOS switches tasks in */
};

/* Several tasks were switched out at the place where one resumed, and no return has told which. */
#define RTOS_UNDECIDED UINT32_MAX

/* In leave(): both ends of the call were seen, and no gap lies between. */
static inline bool frame_is_exact(const struct stack *stack, const struct stack_frame *frame)
{
	return frame->number && frame->returned && frame->gaps == stack->gaps;
}

/* Whether flow of the thread was lost, removed or unreadable since the frame began. */
static inline bool frame_has_gap(const struct stack *stack, const struct stack_frame *frame)
{
	return frame->gaps != stack->gaps;
}

/*
 * Either callback may be NULL. The frame in question is the stack's last. Every frame is left, in
 * the end.
 */
struct stack_visitor {
	void (*enter)(void *self, struct stack *stack);
	void (*leave)(void *self, struct stack *stack);
};

/* For one stream. */
struct stacks {
	/* The caller may set these after stacks_init(), before any flow. */
	bool tail_calls;	     /* stay above their caller; by default they replace it */
	bool inlined;		     /* functions get frames, where the stream has lines */
	struct functions *functions; /* by default, a set of its own */
	const struct share *share;   /* of the flow that is being given; by default NULL */

	/* A visitor may set this, to end stacks_steps() before the step that it is called for. */
	bool stop;

	struct thread_table threads; /* of struct stack */
	VEC(struct stack) parked;    /* RTOS tasks that are switched out, oldest first */

	/* private */
	const struct flow_reader *reader;
	struct stack_visitor visitor;
	void *self;
	struct functions own_functions;
	uint64_t time, turn;
	uint32_t losses; /* gaps so far in which any thread may have run */
	uint32_t rtos_tasks;
	VEC(struct stack *) by_source;
	VEC(struct stack_site) sites;	  /* by block */
	VEC(struct stack_site) parts;	  /* of blocks that run on into other frames */
	VEC(struct stack_stride) strides; /* by step */
	VEC(uint32_t) symbol_functions;
	struct table chains, return_sites;
	struct kept_places kept;
};
