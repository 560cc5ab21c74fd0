#include "split/processes.h"

struct entry {
	int32_t id;
	struct process *process;
};

void processes_init(struct processes *processes)
{
	*processes = (struct processes){ .by_pid = TABLE(struct entry, id),
					 .by_tid = TABLE(struct entry, id) };
}

void processes_free(struct processes *processes)
{
	vec_each(process, &processes->all)
		free(*process);
	vec_free(&processes->all);
	table_free(&processes->by_pid);
	table_free(&processes->by_tid);
}

static struct process *start_process(struct processes *processes, int32_t pid)
{
	struct process *process = xmemdup(&(struct process){ .pid = pid }, sizeof(*process));
	struct entry *entry = table_get(&processes->by_pid, &pid);

	vec_push(&processes->all, process);
	return entry->process = process;
}

static struct process *process_of(struct processes *processes, int32_t pid)
{
	const struct entry *entry = table_find(&processes->by_pid, &pid);

	return entry ? entry->process : start_process(processes, pid);
}

static void end_thread(struct processes *processes, int32_t tid, uint64_t time)
{
	const struct entry *entry = table_find(&processes->by_tid, &tid);

	if (!entry)
		return;
	entry->process->threads--;
	entry->process->last_time = MAX(entry->process->last_time, time);
	table_remove(&processes->by_tid, &tid);
}

/* A TID that was another process's has been reused. */
static struct process *meet_thread(struct processes *processes, struct process *process,
				   int32_t tid, uint64_t time)
{
	end_thread(processes, tid, time);
	((struct entry *)table_get(&processes->by_tid, &tid))->process = process;
	process->threads++;
	return process;
}

static struct process *add_fork(struct processes *processes, const struct fork_record *fork)
{
	/* perf makes one up, at time 0, for each thread that was running; it inherits nothing. */
	if (!fork->time || fork->pid == fork->parent_pid)
		return meet_thread(processes, process_of(processes, fork->pid), fork->tid,
				   fork->time);

	struct process *parent = process_of(processes, fork->parent_pid);
	struct process *child = start_process(processes, fork->pid);

	child->parent = parent;
	return meet_thread(processes, child, fork->tid, fork->time);
}

static struct process *add_exit(struct processes *processes, const struct exit_record *exit)
{
	struct process *process = process_of(processes, exit->pid);

	end_thread(processes, exit->tid, exit->time);
	return process;
}

const struct process *processes_add(struct processes *processes, const struct record *record)
{
	switch (record->type) {
	case FRAME_MAP:
		if (record->map.kind != MAP_USER)
			return NULL;
		return meet_thread(processes, process_of(processes, record->map.pid),
				   record->map.tid, record->time);
	case FRAME_COMM:
		return meet_thread(processes, process_of(processes, record->comm.pid),
				   record->comm.tid, record->time);
	case FRAME_FORK:
		return add_fork(processes, &record->fork);
	case FRAME_EXIT:
		return add_exit(processes, &record->exit);
	default:
		return NULL;
	}
}

void processes_mark(struct processes *processes, uint64_t time)
{
	vec_each(process, &processes->all)
		(*process)->needed = false;
	vec_each(process, &processes->all) {
		if (!(*process)->threads && (*process)->last_time < time)
			continue;
		for (struct process *kin = *process; kin && !kin->needed; kin = kin->parent)
			kin->needed = true;
	}
}

void processes_sweep(struct processes *processes)
{
	size_t kept = 0;

	vec_each(process, &processes->all) {
		const struct entry *entry = table_find(&processes->by_pid, &(*process)->pid);

		if ((*process)->needed) {
			processes->all.items[kept++] = *process;
			continue;
		}
		if (entry && entry->process == *process)
			table_remove(&processes->by_pid, &(*process)->pid);
		free(*process);
	}
	processes->all.count = kept;
}
