#include "machine/time_bounds.h"

/* A thread and its program, as they stood before the trace moved them on. */
struct verdict {
	struct thread *thread;
	struct task *task;
	struct address_space *space;
	struct address_space_progress progress;
	bool entered;
};

void verdicts_undo(struct verdicts *verdicts, size_t kept)
{
	while (verdicts->noted.count > kept) {
		const struct verdict *verdict = &verdicts->noted.items[--verdicts->noted.count];

		verdict->thread->current = verdict->task;
		verdict->space->progress = verdict->progress;
		verdict->space->entered = verdict->entered;
	}
}

static struct task *task_by_time(const struct time_bounds *bounds, const struct thread *thread)
{
	struct task *task = thread->current;

	while (task->next && task->next->since <= bounds->from)
		task = task->next;
	return task;
}

const struct task *time_bounds_task(const struct time_bounds *bounds, struct machine *machine,
				    int32_t tid)
{
	const struct thread *thread = table_find(&machine->threads, &tid);

	return thread ? task_by_time(bounds, thread) : NULL;
}

static struct address_space_progress progress_by_time(const struct time_bounds *bounds,
						      const struct address_space *space)
{
	struct address_space_progress progress = space->progress;

	while (progress.version->next && progress.version->next->since <= bounds->from)
		progress = (struct address_space_progress){ .version = progress.version->next };
	return progress;
}

void time_bounds_version(const struct time_bounds *bounds, const struct address_space *space,
			 struct view *view)
{
	struct address_space_progress progress = progress_by_time(bounds, space);
	const struct map_version *version = progress.version;
	bool changes = progress.returns && version->next && version->next->since <= bounds->until;

	/* Between two timestamps, the first system call is taken to be the mmap. */
	if (changes && bounds->precise && progress.returns == 1) {
		version = version->next;
		changes = false;
	}
	view->versions[0] = version;
	view->doubtful = changes;
	view->until = changes ? bounds->until : 0;
}

const struct map_version *time_bounds_kernel_version(const struct time_bounds *bounds,
						     const struct address_space *kernel)
{
	const struct map_version *version = kernel->oldest;

	while (version->next && version->next->since <= bounds->until)
		version = version->next;
	return version;
}

int32_t time_bounds_thread_on(const struct time_bounds *bounds, const struct machine *machine,
			      int32_t cpu, int32_t otherwise)
{
	const struct cpu_switches *on = table_find(&machine->cpus, &cpu);

	if (!on)
		return otherwise;

	const struct switch_record *switches = on->switches.items;
	size_t next = 0, high = on->switches.count;

	while (next < high) {
		size_t middle = (next + high) / 2;

		if (switches[middle].time <= bounds->from)
			next = middle + 1;
		else
			high = middle;
	}
	if (next == on->switches.count || switches[next].time > bounds->until ||
	    (bounds->precise && next))
		return next && (bounds->precise || otherwise == NONE) ? switches[next - 1].tid
								      : otherwise;
	for (size_t i = next + 1; i < on->switches.count && switches[i].time <= bounds->until; i++)
		if (switches[i].tid != switches[next].tid)
			return NONE;
	return switches[next].tid;
}

static struct extent find_in(struct memory *memory, const struct map_version *version,
			     uint64_t address)
{
	return memory_find(memory, &(struct view){ .versions = { version } }, address);
}

static bool has_begun(const struct time_bounds *bounds, struct memory *memory,
		      const struct task *task, uint64_t address, bool after_syscall)
{
	const struct task *next = task->next;

	if (!next || next->since > bounds->until)
		return false;
	if (next->space == task->space)
		return after_syscall; /* only a new name */

	struct extent before = find_in(memory, task->space->progress.version, address);
	struct extent after = find_in(memory, next->space->oldest, address);

	if (!before.image || !after.image)
		return !before.image && (after.image || !task->space->latest->mappings.count);

	/* Both may have the same loader at the same address: the first entry is the old one's. */
	return task->space->entered &&
	       image_enters_at(after.image, after.offset + (address - after.start));
}

void time_bounds_enter(const struct time_bounds *bounds, struct memory *memory, int32_t tid,
		       uint64_t address, bool after_syscall)
{
	struct thread *thread = table_find(&memory->machine->threads, &tid);

	if (!thread)
		return;

	struct task *task = task_by_time(bounds, thread);

	if (!bounds->verdicts) {
		__atomic_store_n(&task->space->entered, true, __ATOMIC_RELAXED);
		return;
	}
	while (has_begun(bounds, memory, task, address, after_syscall))
		task = task->next;

	struct address_space *space = task->space;
	struct address_space_progress progress = progress_by_time(bounds, space);

	vec_push(&bounds->verdicts->noted, (struct verdict){ thread, thread->current, space,
							     space->progress, space->entered });
	progress.returns += after_syscall && progress.version->next &&
			    progress.version->next->since <= bounds->until;
	thread->current = task;
	space->progress = progress;
	space->entered = true;
}
