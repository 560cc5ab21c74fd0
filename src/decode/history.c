#include "decode/history.h"

#include "decode/program.h"

/* A thread's last trace comes after its EXIT record, so it is kept for this many further exits. */
#define EXITS_REMEMBERED 32768

struct exited_thread {
	int32_t tid;
	uint64_t program;
};

void history_init(struct history *history, struct library *library, struct output *out)
{
	*history = (struct history){
		.threads = TABLE(struct thread, tid),
		.cpus = TABLE(struct cpu_switches, cpu),
		.library = library,
		.out = out,
		.exited = xcalloc(EXITS_REMEMBERED, sizeof(struct exited_thread)),
	};
	history->kernel = program_new(++history->last_serial, NULL);
	history->guest = program_new(++history->last_serial, NULL);
}

static void note_change(struct history *history, struct change change)
{
	/* A record that came late must not unsort them. */
	if (history->changes.count)
		change.time = MAX(change.time, vec_last(&history->changes)->time);
	vec_push(&history->changes, change);
}

static void drop_oldest_task(struct history *history, struct thread *thread)
{
	struct task *task = thread->oldest;

	thread->oldest = task->next;
	if (thread->current == task)
		thread->current = task->next;
	vec_push(&history->free_ids, task->record.id);
	program_release(task->program);
	free((char *)task->record.comm);
	free(task);
}

static struct task *latest_task(const struct history *history, int32_t tid)
{
	const struct thread *thread = table_find(&history->threads, &tid);

	return thread ? thread->latest : NULL;
}

/* Takes over the reference to the program. */
static struct task *add_task(struct history *history, int32_t pid, int32_t tid, const char *comm,
			     struct program *program, uint64_t since)
{
	struct task *task = xcalloc(1, sizeof(*task));
	struct thread *thread = table_get(&history->threads, &tid);
	uint32_t id = history->free_ids.count ? history->free_ids.items[--history->free_ids.count]
					      : ++history->last_id;

	*task = (struct task){
		{ id, pid, tid, program->serial, xstrdup(comm) }, program, since, NULL
	};
	RECORD_WRITE(history->out, FRAME_TASK, task, task->record);
	if (thread->latest) {
		thread->latest->next = task;
		note_change(history,
			    (struct change){ .time = since, .kind = CHANGE_THREAD, .id = tid });
	} else {
		thread->oldest = thread->current = task;
	}
	return thread->latest = task;
}

static struct program *new_program(struct history *history, const struct program *parent)
{
	return program_new(++history->last_serial, parent);
}

/* The thread's latest task; a thread not seen before joins its process. */
static struct task *task_of(struct history *history, int32_t pid, int32_t tid, const char *comm)
{
	struct task *task = latest_task(history, tid);

	if (task)
		return task;
	if (pid == tid)
		return add_task(history, pid, tid, comm, new_program(history, NULL), 0);

	struct task *leader = task_of(history, pid, pid, comm);

	return add_task(history, pid, tid, *comm ? comm : leader->record.comm,
			program_retain(leader->program), 0);
}

void history_meet(struct history *history, int32_t pid, int32_t tid)
{
	if (pid != NONE && tid != NONE)
		task_of(history, pid, tid, "");
}

static void add_comm(struct history *history, const struct comm_record *comm)
{
	bool known = latest_task(history, comm->tid);
	struct task *task = task_of(history, comm->pid, comm->tid, comm->name);

	if (known && comm->exec)
		add_task(history, comm->pid, comm->tid, comm->name, new_program(history, NULL),
			 comm->time);
	else if (strcmp(task->record.comm, comm->name) != 0)
		add_task(history, comm->pid, comm->tid, comm->name, program_retain(task->program),
			 comm->time);
}

static void add_fork(struct history *history, const struct fork_record *fork)
{
	/* perf makes one up, at time 0, for each thread that was running; its maps follow. */
	if (!fork->time) {
		history_meet(history, fork->pid, fork->tid);
		return;
	}

	struct task *parent = task_of(history, fork->parent_pid, fork->parent_tid, "");
	struct program *program = fork->pid == fork->parent_pid
					  ? program_retain(parent->program)
					  : new_program(history, parent->program);

	add_task(history, fork->pid, fork->tid, parent->record.comm, program, fork->time);
}

static void add_exit(struct history *history, int32_t tid)
{
	const struct task *task = latest_task(history, tid);

	if (!task)
		return;

	struct exited_thread *slot = &history->exited[history->exit_count++ % EXITS_REMEMBERED];
	struct exited_thread forgotten = *slot;
	struct thread *thread = table_find(&history->threads, &forgotten.tid);

	*slot = (struct exited_thread){ tid, task->program->serial };
	if (!thread || thread->oldest != thread->latest ||
	    thread->latest->program->serial != forgotten.program)
		return;
	drop_oldest_task(history, thread);
	table_remove(&history->threads, &forgotten.tid);
}

static struct program *mapping_program(struct history *history, const struct map_record *map)
{
	if (map->kind != MAP_USER)
		return map->kind == MAP_KERNEL ? history->kernel : history->guest;

	const struct task *mapper = latest_task(history, map->tid);

	return (mapper && mapper->record.pid == map->pid ? mapper
							 : task_of(history, map->pid, map->pid, ""))
		->program;
}

static struct error *add_map(struct history *history, const struct map_record *map)
{
	struct mapping mapping = mapping_of(map, library_image(history->library, map));
	bool replaced;

	if (mapping.start == mapping.end)
		return NULL;
	if (map->kind == MAP_DUMP) {
		if (history->dumps.count == MAX_DUMPS)
			return error_new("more than %d memory dumps", MAX_DUMPS);
		vec_push(&history->dumps, (struct dump){ mapping, map->cpu, map->spaces });
		return NULL;
	}

	struct program *program = mapping_program(history, map);
	struct error *error =
		program_map(program, &mapping, map->time, &history->last_serial, &replaced);

	if (replaced)
		note_change(history, (struct change){ .time = map->time,
						      .kind = CHANGE_PROGRAM,
						      .program = program_retain(program) });
	return error;
}

static void add_switch(struct history *history, const struct switch_record *record)
{
	history_meet(history, record->pid, record->tid);

	struct cpu_switches *cpu = table_get(&history->cpus, &record->cpu);

	vec_push(&cpu->switches, *record);
	note_change(history,
		    (struct change){ .time = record->time, .kind = CHANGE_CPU, .id = record->cpu });
}

struct error *history_add(struct history *history, const struct record *record)
{
	switch (record->type) {
	case FRAME_MAP:
		return add_map(history, &record->map);
	case FRAME_COMM:
		add_comm(history, &record->comm);
		break;
	case FRAME_FORK:
		add_fork(history, &record->fork);
		break;
	case FRAME_EXIT:
		add_exit(history, record->exit.tid);
		break;
	case FRAME_SWITCH:
		add_switch(history, &record->switch_in);
		break;
	default:
		note_change(history, (struct change){ .time = record->time, .kind = CHANGE_CODE });
	}
	return NULL;
}

bool history_changes_within(const struct history *history, uint64_t from, uint64_t until)
{
	size_t low = history->first_change, high = history->changes.count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (history->changes.items[middle].time <= from)
			low = middle + 1;
		else
			high = middle;
	}
	return low < history->changes.count && history->changes.items[low].time <= until;
}

static void settle_change(struct history *history, const struct change *change, uint64_t time)
{
	if (change->kind == CHANGE_PROGRAM) {
		program_settle(change->program, time);
		program_release(change->program);
	} else if (change->kind == CHANGE_THREAD) {
		struct thread *thread = table_find(&history->threads, &change->id);

		while (thread && thread->oldest->next && thread->oldest->next->since <= time)
			drop_oldest_task(history, thread);
	} else if (change->kind == CHANGE_CPU) {
		struct cpu_switches *cpu = table_find(&history->cpus, &change->id);
		size_t half = cpu->switches.count / 2;

		if (cpu->switches.items[half].time <= time)
			vec_remove(&cpu->switches, 0, half);
	}
}

void history_settle(struct history *history, uint64_t time)
{
	while (history->first_change < history->changes.count &&
	       history->changes.items[history->first_change].time <= time)
		settle_change(history, &history->changes.items[history->first_change++], time);
	if (history->first_change > history->changes.count / 2) {
		vec_remove(&history->changes, 0, history->first_change);
		history->first_change = 0;
	}
}

void history_free(struct history *history)
{
	history_settle(history, UINT64_MAX);
	table_each(struct thread, thread, &history->threads)
		while (thread->oldest)
			drop_oldest_task(history, thread);
	table_each(struct cpu_switches, cpu, &history->cpus)
		vec_free(&cpu->switches);
	table_free(&history->threads);
	table_free(&history->cpus);
	program_release(history->kernel);
	program_release(history->guest);
	vec_free(&history->dumps);
	vec_free(&history->changes);
	vec_free(&history->free_ids);
	free(history->exited);
}
