#include "machine/machine.h"

#include "machine/address_space.h"

/* A thread's last trace comes after its EXIT record, so it is kept for this many further exits. */
#define EXITS_REMEMBERED 32768

struct exited_thread {
	int32_t tid;
	uint64_t space;
};

void machine_init(struct machine *machine, struct image_cache *image_cache, struct output *out)
{
	*machine = (struct machine){
		.threads = TABLE(struct thread, tid),
		.cpus = TABLE(struct cpu_switches, cpu),
		.image_cache = image_cache,
		.out = out,
		.exited = xcalloc(EXITS_REMEMBERED, sizeof(struct exited_thread)),
	};
	machine->kernel = address_space_new(++machine->last_serial, NULL);
	machine->guest = address_space_new(++machine->last_serial, NULL);
}

static void note_change(struct machine *machine, struct change change)
{
	/* A record that came late must not unsort them. */
	if (machine->changes.count)
		change.time = MAX(change.time, vec_last(&machine->changes)->time);
	vec_push(&machine->changes, change);
}

static void drop_oldest_task(struct machine *machine, struct thread *thread)
{
	struct task *task = thread->oldest;

	thread->oldest = task->next;
	if (thread->current == task)
		thread->current = task->next;
	vec_push(&machine->free_ids, task->record.id);
	address_space_release(task->space);
	free((char *)task->record.comm);
	free(task);
}

static struct task *latest_task(const struct machine *machine, int32_t tid)
{
	const struct thread *thread = table_find(&machine->threads, &tid);

	return thread ? thread->latest : NULL;
}

/* Takes over the reference to the program. */
static struct task *add_task(struct machine *machine, int32_t pid, int32_t tid, const char *comm,
			     struct address_space *space, uint64_t since)
{
	struct task *task = xcalloc(1, sizeof(*task));
	struct thread *thread = table_get(&machine->threads, &tid);
	uint32_t id = machine->free_ids.count ? machine->free_ids.items[--machine->free_ids.count]
					      : ++machine->last_id;

	*task = (struct task){ { id, pid, tid, space->serial, xstrdup(comm) }, space, since, NULL };
	RECORD_WRITE(machine->out, FRAME_TASK, task, task->record);
	if (thread->latest) {
		thread->latest->next = task;
		note_change(machine,
			    (struct change){ .time = since, .kind = CHANGE_THREAD, .id = tid });
	} else {
		thread->oldest = thread->current = task;
	}
	return thread->latest = task;
}

static struct address_space *new_address_space(struct machine *machine,
					       const struct address_space *parent)
{
	return address_space_new(++machine->last_serial, parent);
}

/* The thread's latest task; a thread not seen before joins its process. */
static struct task *task_of(struct machine *machine, int32_t pid, int32_t tid, const char *comm)
{
	struct task *task = latest_task(machine, tid);

	if (task)
		return task;
	if (pid == tid)
		return add_task(machine, pid, tid, comm, new_address_space(machine, NULL), 0);

	struct task *leader = task_of(machine, pid, pid, comm);

	return add_task(machine, pid, tid, *comm ? comm : leader->record.comm,
			address_space_retain(leader->space), 0);
}

void machine_meet(struct machine *machine, int32_t pid, int32_t tid)
{
	if (pid != NONE && tid != NONE)
		task_of(machine, pid, tid, "");
}

static void add_comm(struct machine *machine, const struct comm_record *comm)
{
	bool known = latest_task(machine, comm->tid);
	struct task *task = task_of(machine, comm->pid, comm->tid, comm->name);

	if (known && comm->exec)
		add_task(machine, comm->pid, comm->tid, comm->name,
			 new_address_space(machine, NULL), comm->time);
	else if (strcmp(task->record.comm, comm->name) != 0)
		add_task(machine, comm->pid, comm->tid, comm->name,
			 address_space_retain(task->space), comm->time);
}

static void add_fork(struct machine *machine, const struct fork_record *fork)
{
	/* perf makes one up, at time 0, for each thread that was running; its maps follow. */
	if (!fork->time) {
		machine_meet(machine, fork->pid, fork->tid);
		return;
	}

	struct task *parent = task_of(machine, fork->parent_pid, fork->parent_tid, "");
	struct address_space *space = fork->pid == fork->parent_pid
					      ? address_space_retain(parent->space)
					      : new_address_space(machine, parent->space);

	add_task(machine, fork->pid, fork->tid, parent->record.comm, space, fork->time);
}

static void add_exit(struct machine *machine, int32_t tid)
{
	const struct task *task = latest_task(machine, tid);

	if (!task)
		return;

	struct exited_thread *slot = &machine->exited[machine->exit_count++ % EXITS_REMEMBERED];
	struct exited_thread forgotten = *slot;
	struct thread *thread = table_find(&machine->threads, &forgotten.tid);

	*slot = (struct exited_thread){ tid, task->space->serial };
	if (!thread || thread->oldest != thread->latest ||
	    thread->latest->space->serial != forgotten.space)
		return;
	drop_oldest_task(machine, thread);
	table_remove(&machine->threads, &forgotten.tid);
}

static struct address_space *mapping_space(struct machine *machine, const struct map_record *map)
{
	if (map->kind != MAP_USER)
		return map->kind == MAP_KERNEL ? machine->kernel : machine->guest;

	const struct task *mapper = latest_task(machine, map->tid);

	return (mapper && mapper->record.pid == map->pid ? mapper
							 : task_of(machine, map->pid, map->pid, ""))
		->space;
}

static struct error *add_map(struct machine *machine, const struct map_record *map)
{
	struct mapping mapping = mapping_of(map, image_cache_image(machine->image_cache, map));
	bool replaced;

	if (mapping.start == mapping.end)
		return NULL;
	if (map->kind == MAP_DUMP) {
		if (machine->dumps.count == MAX_DUMPS)
			return error_new("more than %d memory dumps", MAX_DUMPS);
		vec_push(&machine->dumps, (struct dump){ mapping, map->cpu, map->spaces });
		return NULL;
	}

	struct address_space *space = mapping_space(machine, map);
	struct error *error =
		address_space_map(space, &mapping, map->time, &machine->last_serial, &replaced);

	if (replaced)
		note_change(machine, (struct change){ .time = map->time,
						      .kind = CHANGE_PROGRAM,
						      .space = address_space_retain(space) });
	return error;
}

static void add_switch(struct machine *machine, const struct switch_record *record)
{
	machine_meet(machine, record->pid, record->tid);

	struct cpu_switches *cpu = table_get(&machine->cpus, &record->cpu);

	vec_push(&cpu->switches, *record);
	note_change(machine,
		    (struct change){ .time = record->time, .kind = CHANGE_CPU, .id = record->cpu });
}

struct error *machine_add(struct machine *machine, const struct record *record)
{
	switch (record->type) {
	case FRAME_MAP:
		return add_map(machine, &record->map);
	case FRAME_COMM:
		add_comm(machine, &record->comm);
		break;
	case FRAME_FORK:
		add_fork(machine, &record->fork);
		break;
	case FRAME_EXIT:
		add_exit(machine, record->exit.tid);
		break;
	case FRAME_SWITCH:
		add_switch(machine, &record->switch_in);
		break;
	default:
		note_change(machine, (struct change){ .time = record->time, .kind = CHANGE_CODE });
	}
	return NULL;
}

bool machine_changes_within(const struct machine *machine, uint64_t from, uint64_t until)
{
	size_t low = machine->first_change, high = machine->changes.count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (machine->changes.items[middle].time <= from)
			low = middle + 1;
		else
			high = middle;
	}
	return low < machine->changes.count && machine->changes.items[low].time <= until;
}

static void settle_change(struct machine *machine, const struct change *change, uint64_t time)
{
	if (change->kind == CHANGE_PROGRAM) {
		address_space_settle(change->space, time);
		address_space_release(change->space);
	} else if (change->kind == CHANGE_THREAD) {
		struct thread *thread = table_find(&machine->threads, &change->id);

		while (thread && thread->oldest->next && thread->oldest->next->since <= time)
			drop_oldest_task(machine, thread);
	} else if (change->kind == CHANGE_CPU) {
		struct cpu_switches *cpu = table_find(&machine->cpus, &change->id);
		size_t half = cpu->switches.count / 2;

		if (cpu->switches.items[half].time <= time)
			vec_remove(&cpu->switches, 0, half);
	}
}

void machine_settle(struct machine *machine, uint64_t time)
{
	while (machine->first_change < machine->changes.count &&
	       machine->changes.items[machine->first_change].time <= time)
		settle_change(machine, &machine->changes.items[machine->first_change++], time);
	if (machine->first_change > machine->changes.count / 2) {
		vec_remove(&machine->changes, 0, machine->first_change);
		machine->first_change = 0;
	}
}

void machine_free(struct machine *machine)
{
	machine_settle(machine, UINT64_MAX);
	table_each(struct thread, thread, &machine->threads)
		while (thread->oldest)
			drop_oldest_task(machine, thread);
	table_each(struct cpu_switches, cpu, &machine->cpus)
		vec_free(&cpu->switches);
	table_free(&machine->threads);
	table_free(&machine->cpus);
	address_space_release(machine->kernel);
	address_space_release(machine->guest);
	vec_free(&machine->dumps);
	vec_free(&machine->changes);
	vec_free(&machine->free_ids);
	free(machine->exited);
}
