/*
 * Which thread, task and maps a piece of trace ran in. Usually the bounds of its time say. When a
 * change falls between them, the trace must: an exec shows as a return from the kernel to an entry
 * point, and an mmap needs a system call.
 *
 * Nothing here changes the machine, so sources can be decoded in any order and on any thread.
 * Bounds with no change between them (see machine_next_change()) all give the same results.
 */
#pragma once

#include "machine/memory.h"

struct verdicts {
	VEC(int) noted;
};

static inline void verdicts_undo(UNUSED struct verdicts *verdicts, UNUSED size_t kept)
{
}

struct time_bounds {
	uint64_t from, until; /* record times */
	bool precise;	      /* they come from timestamps, and not from AUX records */
	struct verdicts *verdicts;
};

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

/* A return from the kernel to user code. */
struct user_entry {
	int32_t tid;
	uint64_t address;
	bool after_syscall; /* perhaps */
	bool again;	    /* the thread also made the chunk's last one */
};

/* The thread on a CPU, by switch records; `otherwise` without any, and NONE if they disagree. */
int32_t time_bounds_thread_on(const struct time_bounds *bounds, const struct machine *machine,
			      int32_t cpu_number, int32_t otherwise);

/* Notes in `progress` what the entry shows. */
void time_bounds_enter(const struct time_bounds *bounds, struct memory *memory,
		       struct change_progress *progress, const struct user_entry *entry);

/* NULL for an unknown thread. Clears `progress` once the bounds have passed all that it holds. */
const struct task *time_bounds_task(const struct time_bounds *bounds, const struct machine *machine,
				    struct change_progress *progress, int32_t tid);

/* Sets the fields of the view that give the task's process. */
void time_bounds_view(const struct time_bounds *bounds, const struct change_progress *progress,
		      const struct task *task, struct view *view);

/* A kernel replaces a module long before it runs the new one, so there is no doubt. */
static inline const struct map_version *
time_bounds_kernel_version(const struct time_bounds *bounds, const struct address_space *kernel)
{
	return &kernel->versions.items[index_at(&kernel->versions, bounds->until)];
}
