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

struct time_bounds {
	uint64_t from, until; /* record times */
	bool precise;	      /* they come from timestamps, and not from AUX records */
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

/* Whose code a source is running. */
struct running_thread {
	int32_t cpu, tid;
	int32_t chunk_tid; /* the thread that the chunk's AUX record names, or NONE */
	bool in_user;	   /* the code is, or may be, a process's */
};

/* A return from the kernel to user code. */
struct user_entry {
	uint64_t address;
	bool after_syscall; /* perhaps */
	bool again;	    /* the thread also made the chunk's last one */
};

/*
 * For trace with no context IDs: the thread, by switch records or else the chunk's; NONE if it may
 * be either of two. `who->tid` is ignored. The entry, if not NULL, settles what the clock cannot.
 */
int32_t time_bounds_thread(const struct time_bounds *bounds, struct memory *memory,
			   const struct running_thread *who, const struct user_entry *entry);

/* Notes in `progress` what the entry shows. Returns false if no entry could have shown anything. */
bool time_bounds_enter(const struct time_bounds *bounds, struct memory *memory,
		       struct change_progress *progress, const struct running_thread *who,
		       const struct user_entry *entry);

/*
 * The thread's task, or NULL if it is unknown. In user code, also sets the view's versions. Clears
 * `progress` once the bounds have passed all that it holds.
 */
const struct task *time_bounds_task(const struct time_bounds *bounds, const struct machine *machine,
				    struct change_progress *progress,
				    const struct running_thread *who, struct view *view);

/* Adds a kernel to the view, after the process if it has one. */
void time_bounds_kernel(const struct time_bounds *bounds, const struct machine *machine,
			const struct address_space *kernel, struct view *view);
