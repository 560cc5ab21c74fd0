/* A model of a trace unit that does not trace the handlers of exceptions: control flow in, packets
 * out. */
#pragma once

#include "branches.h"
#include "metadata.h"

/* Decoders keep 16 entries, so that any hardware's stack is a subset of theirs. */
enum {
	RETURN_STACK_DEPTH = 8
};

enum timestamp_rate {
	TIMESTAMPS_NONE,
	TIMESTAMPS_SYNC,   /* at each sync */
	TIMESTAMPS_SPARSE, /* and around each exception and pause */
	TIMESTAMPS_DENSE,  /* and after each atom packet */
};

/* What the units of one machine share. */
struct trace_system {
	struct trace_options options;
	enum timestamp_rate timestamps;
	uint64_t sync_period; /* in bytes */
	uint64_t counter_start, nanoseconds_per_tick;
	uint64_t now; /* nanoseconds, and also cycles */
	uint64_t random;
};

struct tracer {
	struct trace_system *system;
	struct encoder encoder;
	struct context context;
	bool on;
	struct location range_start; /* the first instruction that no atom covers yet */
	uint32_t atoms;
	unsigned atom_count, atom_limit;
	bool owes_target; /* range_start must follow the atoms */
	bool owes_timestamp;
	unsigned branches_to_context; /* after a sync, until its address packet */
	uint64_t bytes_taken, last_sync, last_cycle_count;
	struct location return_stack[RETURN_STACK_DEPTH];
	unsigned return_depth;
};

/* A thread is scheduled in. The unit stays off until tracer_resume(). */
void tracer_enable(struct tracer *tracer, uint32_t tid);
void tracer_resume(struct tracer *tracer, struct location where, bool aarch64);
/* after follows the branch in memory, and next is what ran next. */
void tracer_branch(struct tracer *tracer, const struct branch *branch, struct location after,
		   struct location next);
/* The kernel is not traced, so the unit goes off. Does nothing if it is off already. */
void tracer_exception(struct tracer *tracer, enum exception_type type,
		      struct location preferred_return);
/* Turns the unit off. Instructions since the last branch would be lost. */
void tracer_pause(struct tracer *tracer);
/* The caller has taken encoder.out. */
void tracer_clear_output(struct tracer *tracer);
