#include "machine/time_bounds.h"

/* How many switches away the thread that enters user code is looked for. */
#define MAX_NEIGHBOURS 16

static struct time_bounds widened(const struct time_bounds *bounds, const struct machine *machine)
{
	uint64_t error = bounds->precise ? machine->clock_error : 0;

	return (struct time_bounds){ .from = subtract_saturating(bounds->from, error),
				     .until = add_saturating(bounds->until, error),
				     .precise = bounds->precise };
}

static const struct map_version *version_at(const struct address_space *space, uint64_t time)
{
	return &space->versions.items[index_at(&space->versions, time)];
}

static const struct task *task_at(const struct machine_thread *thread, uint64_t time)
{
	return &thread->tasks.items[index_at(&thread->tasks, time)];
}

/* What the address holds in the space, at any time within the bounds. */
static struct extent find_in(const struct time_bounds *bounds, struct memory *memory,
			     const struct address_space *space, uint64_t address)
{
	struct view view = { .versions = { version_at(space, bounds->from) },
			     .until = version_at(space, bounds->until)->serial };

	return memory_find(memory, &view, address);
}

static bool thread_maps(const struct time_bounds *bounds, struct memory *memory, int32_t tid,
			uint64_t address)
{
	const struct machine_thread *thread = table_find(&memory->machine->threads, &tid);

	return thread &&
	       (find_in(bounds, memory, task_at(thread, bounds->from)->space, address).image ||
		find_in(bounds, memory, task_at(thread, bounds->until)->space, address).image);
}

/* How far the time lies outside the slice. The next slice, if any, ends it too. */
static uint64_t distance(const struct cpu *cpu, const struct time_slice *slice, uint64_t time)
{
	uint64_t until = slice < vec_last(&cpu->slices) ? MIN(slice->until, slice[1].since - 1)
							: slice->until;

	return subtract_saturating(slice->since, time) + subtract_saturating(time, until);
}

/* Of the threads that had the CPU within the clock's error, the nearest that has code there. */
static int32_t entering_thread(const struct time_bounds *bounds, struct memory *memory,
			       const struct cpu *cpu, uint64_t address)
{
	struct time_bounds wide = widened(bounds, memory->machine);
	const struct time_slice *slices = cpu->slices.items;
	size_t timed = index_at(&cpu->slices, bounds->from);
	size_t earliest = index_at(&cpu->slices, wide.from),
	       latest = index_at(&cpu->slices, wide.until);
	const struct time_slice *best =
		slices + MAX(earliest, subtract_saturating(timed, MAX_NEIGHBOURS));
	const struct time_slice *last = slices + MIN(latest, timed + MAX_NEIGHBOURS);
	bool best_maps = best < last && thread_maps(&wide, memory, best->tid, address);

	for (const struct time_slice *slice = best + 1; slice <= last; slice++) {
		bool maps = thread_maps(&wide, memory, slice->tid, address);

		if (maps != best_maps ? maps
				      : distance(cpu, slice, bounds->from) <
						distance(cpu, best, bounds->from)) {
			best = slice;
			best_maps = maps;
		}
	}
	return best->tid;
}

/* Without timestamps a chunk is one thread's, or else nobody's. The idle task runs no user code. */
static int32_t only_thread(const struct time_bounds *bounds, const struct cpu *cpu,
			   const struct running_thread *who)
{
	const struct time_slice *slice = &cpu->slices.items[index_at(&cpu->slices, bounds->from)];
	const struct time_slice *last = &cpu->slices.items[index_at(&cpu->slices, bounds->until)];
	int32_t tid = NONE;

	if (slice == last && (slice->since <= bounds->from || slice->since > bounds->until))
		return who->chunk_tid != NONE || slice->since > bounds->until ? who->chunk_tid
									      : slice->tid;

	/* The slice before the chunk counts only if it is known to have lasted into it. */
	slice += slice->since <= bounds->from &&
		 (slice->until <= bounds->from || slice->until == UINT64_MAX);
	for (; slice <= last; slice++) {
		if (!slice->tid && who->in_user)
			continue;
		if (tid != NONE && slice->tid != tid)
			return NONE;
		tid = slice->tid;
	}
	return tid;
}

int32_t time_bounds_thread(const struct time_bounds *bounds, struct memory *memory,
			   const struct running_thread *who, const struct user_entry *entry)
{
	const struct cpu *cpu = table_find(&memory->machine->cpus, &who->cpu);

	if (!cpu || !cpu->slices.count ||
	    cpu->slices.items[0].since > widened(bounds, memory->machine).until)
		return who->chunk_tid;
	if (!bounds->precise)
		return only_thread(bounds, cpu, who);
	if (entry)
		return entering_thread(bounds, memory, cpu, entry->address);
	return cpu->slices.items[index_at(&cpu->slices, bounds->from)].tid;
}

/*
 * The bounds of what the thread ran. A fitted clock widens those of user code, whose maps must be
 * right. A chunk's are narrowed to begin when the thread first had the CPU.
 */
static struct time_bounds bounds_of(const struct time_bounds *bounds, const struct machine *machine,
				    const struct machine_thread *thread,
				    const struct running_thread *who)
{
	if (bounds->precise)
		return who->in_user ? widened(bounds, machine) : *bounds;

	bool changes = thread->tasks.count > 1 || thread->tasks.items[0].space->versions.count > 1;
	const struct cpu *cpu = changes ? table_find(&machine->cpus, &who->cpu) : NULL;
	struct time_bounds narrow = *bounds;

	for (size_t i = cpu ? index_at(&cpu->slices, bounds->from) : 0;
	     cpu && i < cpu->slices.count && cpu->slices.items[i].since <= bounds->until; i++) {
		const struct time_slice *slice = &cpu->slices.items[i];

		if (slice->tid == who->tid && slice->until > bounds->from) {
			narrow.from = MAX(bounds->from, slice->since);
			break;
		}
	}
	return narrow;
}

static const struct task *task_reached(const struct time_bounds *bounds,
				       const struct machine_thread *thread,
				       const struct change_progress *progress)
{
	return task_at(thread,
		       MAX(bounds->from, progress->tid == thread->tid ? progress->task_since : 0));
}

static bool next_task_begins(const struct time_bounds *bounds, const struct machine_thread *thread,
			     const struct task *task)
{
	return task < vec_last(&thread->tasks) && task[1].since <= bounds->until;
}

static void set_versions(const struct time_bounds *bounds, const struct machine *machine,
			 const struct change_progress *progress, const struct task *task,
			 struct view *view)
{
	const struct map_version *first = version_at(task->space, bounds->from);
	const struct map_version *last = version_at(task->space, bounds->until);
	int32_t tid = task->record.tid;

	/* A JIT may run code the moment it is written, but stopped running the old long before. */
	while (bounds->precise && first < last && first[1].tid == NONE)
		first++;
	if (first < last) {
		bool counted = progress->tid == tid && progress->version_since == first[1].since;
		uint32_t returns = counted ? progress->returns : 0;
		bool exact = bounds->precise && !machine->clock_error;

		/*
		 * Between two timestamps, the thread's first system call is taken to be its mmap.
		 */
		bool has_mapped = exact && returns == 1 && first[1].tid == tid;

		view->doubtful = (returns && !has_mapped) || (bounds->precise && !exact);
		for (const struct map_version *next = first + 1; next <= last && !view->doubtful;
		     next++)
			view->doubtful = next->tid != tid;
		first += has_mapped;
	}
	view->versions[0] = first;
	view->until = first < last ? last->serial : 0;
}

const struct task *time_bounds_task(const struct time_bounds *bounds, const struct machine *machine,
				    struct change_progress *progress,
				    const struct running_thread *who, struct view *view)
{
	const struct machine_thread *thread = table_find(&machine->threads, &who->tid);

	if (MAX(progress->task_since, progress->version_since) <= widened(bounds, machine).from)
		*progress = (struct change_progress){ 0 };
	if (!thread)
		return NULL;

	struct time_bounds own = bounds_of(bounds, machine, thread, who);
	const struct task *task = task_reached(&own, thread, progress);

	/* perf's own child has no maps, and is traced from inside its exec, perhaps only there. */
	if (!own.precise && next_task_begins(&own, thread, task) &&
	    !vec_last(&task->space->versions)->maps && task[1].space != task->space)
		task++;
	if (!who->in_user)
		return task;
	set_versions(&own, machine, progress, task, view);

	/* In a chunk that others share, the thread may have been away, and called exec there. */
	if (!own.precise && who->tid != who->chunk_tid && who->chunk_tid != NONE &&
	    next_task_begins(&own, thread, task)) {
		view->versions[1] = version_at(task_at(thread, own.until)->space, own.until);
		view->doubtful |= task_at(thread, own.until)->space != task->space;
	}
	return task;
}

void time_bounds_kernel(const struct time_bounds *bounds, const struct machine *machine,
			const struct address_space *kernel, struct view *view)
{
	const struct map_version *first = version_at(kernel, bounds->from);
	const struct map_version *last = version_at(kernel, widened(bounds, machine).until);

	/* A module or BPF program stops running long before another takes its place. */
	if (bounds->precise || first == last || view->versions[0]) {
		view->versions[1] = last;
		return;
	}
	view->versions[0] = first;
	view->until = last->serial;
	view->doubtful = true;
}

/*
 * Whether the entry belongs to the task after this one. `presumed` holds if it could be either's.
 */
static bool enters_next(const struct time_bounds *bounds, struct memory *memory,
			const struct task *task, const struct user_entry *entry, bool has_run,
			bool presumed)
{
	const struct task *next = task + 1;

	if (next->space == task->space)
		return presumed || entry->after_syscall; /* only a new name */

	struct extent before = find_in(bounds, memory, task->space, entry->address);
	struct extent after = find_in(bounds, memory, next->space, entry->address);

	if (!before.image || !after.image)
		return !before.image &&
		       (after.image || presumed || !vec_last(&task->space->versions)->maps);

	/* Both may have the same loader at the same address: the first entry is the old one's. */
	return presumed ||
	       (has_run &&
		image_enters_at(after.image, after.offset + (entry->address - after.start)));
}

bool time_bounds_enter(const struct time_bounds *bounds, struct memory *memory,
		       struct change_progress *progress, const struct running_thread *who,
		       const struct user_entry *entry)
{
	const struct machine_thread *thread = table_find(&memory->machine->threads, &who->tid);

	if (!thread)
		return false;

	struct time_bounds own = bounds_of(bounds, memory->machine, thread, who);
	const struct task *task = task_reached(&own, thread, progress);
	bool task_changes = next_task_begins(&own, thread, task);

	/* A program that had mapped all its libraries before the chunk began has been entered. */
	bool has_run = entry->again ? entry->after_syscall || own.precise
				    : !own.precise && task->space->last_map <= own.from;

	while (next_task_begins(&own, thread, task) &&
	       enters_next(&own, memory, task, entry, has_run, task[1].since <= bounds->from)) {
		has_run &= task[1].space == task->space;
		*progress =
			(struct change_progress){ .task_since = (++task)->since, .tid = who->tid };
	}

	const struct map_version *version = version_at(task->space, own.from);
	bool maps_change = version != version_at(task->space, own.until);

	if (!entry->after_syscall || !maps_change)
		return task_changes || maps_change;
	if (progress->tid != who->tid || progress->version_since != version[1].since)
		*progress = (struct change_progress){ task->since, version[1].since, who->tid, 0 };
	progress->returns++;
	return true;
}
