/*
 * Moves through a process's history. The cursor lies between two instructions, in the order of
 * time. Each thread stands at its first instruction after the cursor, or else at its last.
 */
#pragma once

#include "gdbserver/process.h"

#define ALL_THREADS UINT32_MAX

/* An instruction: `at` bytes into the block of a step. */
struct position {
	uint64_t step;
	uint32_t at;
};

enum stop_reason {
	STOP_STEPPED,
	STOP_BREAKPOINT,
	STOP_GAP,
	STOP_BEGIN,
	STOP_END,
	STOP_OBJECTS, /* other objects have been loaded; ask for the same move again */
};

struct replay_stop {
	enum stop_reason reason;
	uint32_t thread;
	uint32_t gap;
};

struct replay {
	struct process *process;

	/* private */
	struct position cursor, end;
	VEC(uint64_t) breakpoints; /* ascending */
	byte_vec stops;		   /* by block: a run must look at it. Empty when out of date */
};

/* Borrows the process. The cursor starts at its end. */
void replay_init(struct replay *replay, struct process *process);
void replay_free(struct replay *replay);

/* Threads are those of the history, and must belong to the process. */
struct position replay_position(struct replay *replay, uint32_t thread);
void replay_set_breakpoint(struct replay *replay, uint64_t address, bool set);

/* Moves a thread by one instruction. */
struct replay_stop replay_step(struct replay *replay, uint32_t thread, bool forward);

/* Moves until a thread, or any with ALL_THREADS, meets a breakpoint or crosses a gap. */
struct replay_stop replay_run(struct replay *replay, uint32_t thread, bool forward);
