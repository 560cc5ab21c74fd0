#include "decode/moment.h"

/* A thread and its program, as they stood before the trace moved them on. */
struct verdict {
	struct thread *thread;
	struct task *task;
	struct program *program;
	struct program_progress progress;
	bool entered;
};

void verdicts_undo(struct verdicts *verdicts, size_t kept)
{
	while (verdicts->noted.count > kept) {
		const struct verdict *verdict = &verdicts->noted.items[--verdicts->noted.count];

		verdict->thread->current = verdict->task;
		verdict->program->progress = verdict->progress;
		verdict->program->entered = verdict->entered;
	}
}

static struct task *task_by_time(const struct moment *moment, const struct thread *thread)
{
	struct task *task = thread->current;

	while (task->next && task->next->since <= moment->from)
		task = task->next;
	return task;
}

const struct task *moment_task(const struct moment *moment, struct history *history, int32_t tid)
{
	const struct thread *thread = table_find(&history->threads, &tid);

	return thread ? task_by_time(moment, thread) : NULL;
}

static struct program_progress progress_by_time(const struct moment *moment,
						const struct program *program)
{
	struct program_progress progress = program->progress;

	while (progress.layout->next && progress.layout->next->since <= moment->from)
		progress = (struct program_progress){ .layout = progress.layout->next };
	return progress;
}

void moment_layout(const struct moment *moment, const struct program *program, struct view *view)
{
	struct program_progress progress = progress_by_time(moment, program);
	const struct layout *layout = progress.layout;
	bool changes = progress.returns && layout->next && layout->next->since <= moment->until;

	/* Between two timestamps, the first system call is taken to be the mmap. */
	if (changes && moment->precise && progress.returns == 1) {
		layout = layout->next;
		changes = false;
	}
	view->layouts[0] = layout;
	view->doubtful = changes;
	view->until = changes ? moment->until : 0;
}

const struct layout *moment_kernel_layout(const struct moment *moment, const struct program *kernel)
{
	const struct layout *layout = kernel->oldest;

	while (layout->next && layout->next->since <= moment->until)
		layout = layout->next;
	return layout;
}

int32_t moment_thread_on(const struct moment *moment, const struct history *history, int32_t cpu,
			 int32_t otherwise)
{
	const struct cpu_switches *on = table_find(&history->cpus, &cpu);

	if (!on)
		return otherwise;

	const struct switch_record *switches = on->switches.items;
	size_t next = 0, high = on->switches.count;

	while (next < high) {
		size_t middle = (next + high) / 2;

		if (switches[middle].time <= moment->from)
			next = middle + 1;
		else
			high = middle;
	}
	if (next == on->switches.count || switches[next].time > moment->until ||
	    (moment->precise && next))
		return next && (moment->precise || otherwise == NONE) ? switches[next - 1].tid
								      : otherwise;
	for (size_t i = next + 1; i < on->switches.count && switches[i].time <= moment->until; i++)
		if (switches[i].tid != switches[next].tid)
			return NONE;
	return switches[next].tid;
}

static struct extent find_in(struct memory *memory, const struct layout *layout, uint64_t address)
{
	return memory_find(memory, &(struct view){ .layouts = { layout } }, address);
}

static bool has_begun(const struct moment *moment, struct memory *memory, const struct task *task,
		      uint64_t address, bool after_syscall)
{
	const struct task *next = task->next;

	if (!next || next->since > moment->until)
		return false;
	if (next->program == task->program)
		return after_syscall; /* only a new name */

	struct extent before = find_in(memory, task->program->progress.layout, address);
	struct extent after = find_in(memory, next->program->oldest, address);

	if (!before.image || !after.image)
		return !before.image && (after.image || !task->program->latest->mappings.count);

	/* Both may have the same loader at the same address: the first entry is the old one's. */
	return task->program->entered &&
	       image_enters_at(after.image, after.offset + (address - after.start));
}

void moment_enter(const struct moment *moment, struct memory *memory, int32_t tid, uint64_t address,
		  bool after_syscall)
{
	struct thread *thread = table_find(&memory->history->threads, &tid);

	if (!thread)
		return;

	struct task *task = task_by_time(moment, thread);

	if (!moment->verdicts) {
		__atomic_store_n(&task->program->entered, true, __ATOMIC_RELAXED);
		return;
	}
	while (has_begun(moment, memory, task, address, after_syscall))
		task = task->next;

	struct program *program = task->program;
	struct program_progress progress = progress_by_time(moment, program);

	vec_push(&moment->verdicts->noted, (struct verdict){ thread, thread->current, program,
							     program->progress, program->entered });
	progress.returns += after_syscall && progress.layout->next &&
			    progress.layout->next->since <= moment->until;
	thread->current = task;
	program->progress = progress;
	program->entered = true;
}
