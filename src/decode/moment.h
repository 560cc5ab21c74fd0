/*
 * Which version of a thread and its mappings a piece of trace ran in. Usually the piece's bounds
 * say. When a change falls between them, the trace must: an exec shows as a return from the kernel
 * to an entry point, and an mmap needs a system call.
 */
#pragma once

#include "decode/memory.h"

/* What the trace has shown, noted so that bytes can be decoded again. */
struct verdicts {
	VEC(struct verdict) noted;
};

/* Takes back all but the first `kept`. */
void verdicts_undo(struct verdicts *verdicts, size_t kept);

struct moment {
	uint64_t from, until; /* record times */
	bool precise;	      /* they come from timestamps, and not from AUX records */

	/* Set only while pieces are decoded one at a time, in order; then the history may advance.
	 */
	struct verdicts *verdicts;
};

/* NULL for an unknown thread. */
const struct task *moment_task(const struct moment *moment, struct history *history, int32_t tid);

/* Sets the view's first layout, and whether it is doubtful. */
void moment_layout(const struct moment *moment, const struct program *program, struct view *view);

/* The kernel's layout; it replaces a module long before it runs the new one. */
const struct layout *moment_kernel_layout(const struct moment *moment,
					  const struct program *kernel);

/* The thread on a CPU, by switch records; `otherwise` without any, and NONE if they disagree. */
int32_t moment_thread_on(const struct moment *moment, const struct history *history, int32_t cpu,
			 int32_t otherwise);

/* A thread comes out of the kernel at this address, perhaps from a system call. */
void moment_enter(const struct moment *moment, struct memory *memory, int32_t tid, uint64_t address,
		  bool after_syscall);
