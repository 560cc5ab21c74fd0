#include "machine/time_bounds.h"

int32_t time_bounds_thread_on(const struct time_bounds *bounds, const struct machine *machine,
			      int32_t cpu_number, int32_t otherwise)
{
	const struct cpu *cpu = table_find(&machine->cpus, &cpu_number);

	if (!cpu)
		return otherwise;

	const struct switch_record *switches = cpu->switches.items;
	size_t count = cpu->switches.count;
	size_t next = PARTITION_POINT(i, count, switches[i].time <= bounds->from);

	if (next == count || switches[next].time > bounds->until || (bounds->precise && next))
		return next && (bounds->precise || otherwise == NONE) ? switches[next - 1].tid
								      : otherwise;
	for (size_t i = next + 1; i < count && switches[i].time <= bounds->until; i++)
		if (switches[i].tid != switches[next].tid)
			return NONE;
	return switches[next].tid;
}

static const struct task *task_of(const struct time_bounds *bounds,
				  const struct machine_thread *thread,
				  const struct change_progress *progress)
{
	uint64_t shown = progress->tid == thread->tid ? progress->task_since : 0;

	return &thread->tasks.items[index_at(&thread->tasks, MAX(bounds->from, shown))];
}

const struct task *time_bounds_task(const struct time_bounds *bounds, const struct machine *machine,
				    struct change_progress *progress, int32_t tid)
{
	const struct machine_thread *thread = table_find(&machine->threads, &tid);

	if (MAX(progress->task_since, progress->version_since) <= bounds->from)
		*progress = (struct change_progress){ 0 };
	return thread ? task_of(bounds, thread, progress) : NULL;
}

static const struct map_version *version_at(const struct address_space *space, uint64_t time)
{
	return &space->versions.items[index_at(&space->versions, time)];
}

void time_bounds_view(const struct time_bounds *bounds, const struct change_progress *progress,
		      const struct task *task, struct view *view)
{
	const struct map_version *first = version_at(task->space, bounds->from);
	const struct map_version *last = version_at(task->space, bounds->until);
	int32_t tid = task->record.tid;

	if (first < last) {
		bool counted = progress->tid == tid && progress->version_since == first[1].since;
		uint32_t returns = counted ? progress->returns : 0;

		/* Between two timestamps, the thread's first system call is taken to be its mmap.
		 */
		bool has_mapped = bounds->precise && returns == 1 && first[1].tid == tid;

		view->doubtful = returns && !has_mapped;
		for (const struct map_version *next = first + 1; next <= last && !view->doubtful;
		     next++)
			view->doubtful = next->tid != tid;
		first += has_mapped;
	}
	view->versions[0] = first;
	view->until = first < last ? last->serial : 0;
}

/* What the address holds in the space, at any time within the bounds. */
static struct extent find_in(const struct time_bounds *bounds, struct memory *memory,
			     const struct address_space *space, uint64_t address)
{
	struct view view = { .versions = { version_at(space, bounds->from) },
			     .until = version_at(space, bounds->until)->serial };

	return memory_find(memory, &view, address);
}

/* Whether the entry belongs to the task after this one. `has_run`: this one has been entered. */
static bool enters_next(const struct time_bounds *bounds, struct memory *memory,
			const struct task *task, const struct user_entry *entry, bool has_run)
{
	const struct task *next = task + 1;

	if (next->space == task->space)
		return entry->after_syscall; /* only a new name */

	struct extent before = find_in(bounds, memory, task->space, entry->address);
	struct extent after = find_in(bounds, memory, next->space, entry->address);

	if (!before.image || !after.image)
		return !before.image && (after.image || !vec_last(&task->space->versions)->maps);

	/* Both may have the same loader at the same address: the first entry is the old one's. */
	return has_run &&
	       image_enters_at(after.image, after.offset + (entry->address - after.start));
}

void time_bounds_enter(const struct time_bounds *bounds, struct memory *memory,
		       struct change_progress *progress, const struct user_entry *entry)
{
	const struct machine_thread *thread = table_find(&memory->machine->threads, &entry->tid);

	if (!thread)
		return;

	const struct task *task = task_of(bounds, thread, progress);

	/* A program that had mapped all its libraries before the chunk began has been entered. */
	bool has_run = entry->again ? entry->after_syscall || bounds->precise
				    : !bounds->precise && task->space->last_map <= bounds->from;

	while (task < vec_last(&thread->tasks) && task[1].since <= bounds->until &&
	       enters_next(bounds, memory, task, entry, has_run)) {
		has_run &= task[1].space == task->space;
		*progress = (struct change_progress){ .task_since = (++task)->since,
						      .tid = entry->tid };
	}

	const struct map_version *version = version_at(task->space, bounds->from);

	if (!entry->after_syscall || version == version_at(task->space, bounds->until))
		return;
	if (progress->tid != entry->tid || progress->version_since != version[1].since)
		*progress =
			(struct change_progress){ task->since, version[1].since, entry->tid, 0 };
	progress->returns++;
}
