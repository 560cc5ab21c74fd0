/*
 * Which version of a thread and its mappings a piece of trace ran in. Usually the piece's bounds
 * say. When a change falls between them, the trace must: an exec shows as a return from the kernel
 * to an entry point, and an mmap needs a system call.
 */
#pragma once

#include "machine/memory.h"

/* What the trace has shown, noted so that bytes can be decoded again. */
struct verdicts {
	VEC(struct verdict) noted;
};

/* Takes back all but the first `kept`. */
void verdicts_undo(struct verdicts *verdicts, size_t kept);

/*
 * What one source's trace has shown of a change that falls within its bounds. Zeroed at the start
 * of a chunk. It has no padding, so that decoders can be compared.
 */
struct change_progress {
	uint64_t task_since;	/* the thread has reached the task that began at this time */
	uint64_t version_since; /* of the version that `returns` may have mapped */
	int32_t tid;
	uint32_t returns; /* from system calls */
};

struct time_bounds {
	uint64_t from, until; /* record times */
	bool precise;	      /* they come from timestamps, and not from AUX records */

	/* Set only while pieces are decoded one at a time, in order; then the history may advance.
	 */
	struct verdicts *verdicts;
};

/* NULL for an unknown thread. */
const struct task *time_bounds_task(const struct time_bounds *bounds, struct machine *machine,
				    int32_t tid);

/* Sets the view's first layout, and whether it is doubtful. */
void time_bounds_version(const struct time_bounds *bounds, const struct address_space *space,
			 struct view *view);

/* The kernel's layout; it replaces a module long before it runs the new one. */
const struct map_version *time_bounds_kernel_version(const struct time_bounds *bounds,
						     const struct address_space *kernel);

/* The thread on a CPU, by switch records; `otherwise` without any, and NONE if they disagree. */
int32_t time_bounds_thread_on(const struct time_bounds *bounds, const struct machine *machine,
			      int32_t cpu, int32_t otherwise);

/* A thread comes out of the kernel at this address, perhaps from a system call. */
void time_bounds_enter(const struct time_bounds *bounds, struct memory *memory, int32_t tid,
		       uint64_t address, bool after_syscall);
