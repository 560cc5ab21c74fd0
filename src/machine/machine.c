#include "machine/machine.h"

/*
 * A thread's last trace comes after its EXIT record, and may be dated later still. So it is kept
 * for this many further exits or, once its time has passed, while such threads have few maps.
 */
#define EXITS_REMEMBERED 32768
#define EXITED_MAPPINGS (1 << 19)

struct exited_thread {
	int32_t tid;
	uint32_t mappings;
	uint64_t time;
};

/* The start of a thread's new task, of a space's new version, or (with neither) of new code. */
struct machine_change {
	uint64_t time;
	int32_t tid;
	struct address_space *space;
};

static struct address_space *new_space(struct machine *machine, const struct address_space *parent)
{
	struct address_space *space = xcalloc(1, sizeof(*space));
	struct map_version first =
		parent ? *vec_last(&parent->versions) : (struct map_version){ 0 };

	vec_push(&space->versions,
		 (struct map_version){ .maps = maps_copy(first.maps), .serial = first.serial });
	space->serial = ++machine->last_serial;
	space->references = 1;
	return space;
}

static struct address_space *retain_space(struct address_space *space)
{
	space->references++;
	return space;
}

static void drop_versions(struct address_space *space, size_t count)
{
	for (size_t i = 0; i < count; i++)
		maps_free(space->versions.items[i].maps);
	vec_remove(&space->versions, 0, count);
}

static void release_space(struct address_space *space)
{
	if (--space->references)
		return;
	drop_versions(space, space->versions.count);
	vec_free(&space->versions);
	free(space);
}

void machine_init(struct machine *machine, struct image_cache *image_cache, struct output *out)
{
	*machine = (struct machine){ .threads = TABLE(struct machine_thread, tid),
				     .cpus = TABLE(struct cpu, number),
				     .image_cache = image_cache,
				     .out = out };
	machine->kernel = new_space(machine, NULL);
	machine->guest = new_space(machine, NULL);
}

/* Returns the change's time, which is moved up if the record came late, to keep them in order. */
static uint64_t note_change(struct machine *machine, struct machine_change change)
{
	if (machine->changes.count)
		change.time = MAX(change.time, vec_last(&machine->changes)->time);
	vec_push(&machine->changes, change);
	return change.time;
}

static void drop_tasks(struct machine *machine, struct machine_thread *thread, size_t count)
{
	for (struct task *task = thread->tasks.items; task < thread->tasks.items + count; task++) {
		vec_push(&machine->free_task_ids, task->record.id);
		release_space(task->space);
		free((char *)task->record.comm);
	}
	vec_remove(&thread->tasks, 0, count);
	if (!thread->tasks.count)
		vec_free(&thread->tasks);
}

static struct task *latest_task(const struct machine *machine, int32_t tid)
{
	const struct machine_thread *thread = table_find(&machine->threads, &tid);

	return thread ? vec_last(&thread->tasks) : NULL;
}

/* Takes over the reference to the space. */
static struct task *add_task(struct machine *machine, int32_t pid, int32_t tid, const char *comm,
			     struct address_space *space, uint64_t since)
{
	struct machine_thread *thread = table_get(&machine->threads, &tid);
	uint32_t id = machine->free_task_ids.count
			      ? machine->free_task_ids.items[--machine->free_task_ids.count]
			      : ++machine->last_task_id;
	struct task task = { { id, pid, tid, space->serial, xstrdup(comm) }, space, 0 };

	if (thread->tasks.count)
		task.since = note_change(machine, (struct machine_change){ since, tid, NULL });
	if (machine->out)
		RECORD_WRITE(machine->out, FRAME_TASK, task, task.record);
	thread->exit_time = UINT64_MAX;
	vec_push(&thread->tasks, task);
	return vec_last(&thread->tasks);
}

/* The thread's latest task. One that is new joins its process, and has the name if any is given. */
static struct task *task_of(struct machine *machine, int32_t pid, int32_t tid, const char *comm)
{
	struct task *task = latest_task(machine, tid);

	if (task)
		return task;
	if (pid == tid)
		return add_task(machine, pid, tid, comm, new_space(machine, NULL), 0);

	struct task *leader = task_of(machine, pid, pid, comm);

	return add_task(machine, pid, tid, *comm ? comm : leader->record.comm,
			retain_space(leader->space), 0);
}

/* In a container, all the processes outside it have PID 0, and cannot be told apart. */
static bool is_outsider(const struct machine *machine, int32_t pid)
{
	return !pid && machine->has_idle_task;
}

const struct task *machine_meet(struct machine *machine, int32_t pid, int32_t tid)
{
	return pid != NONE && tid != NONE && !is_outsider(machine, pid)
		       ? task_of(machine, pid, tid, "")
		       : NULL;
}

static void forget_oldest_exit(struct machine *machine)
{
	struct exited_thread exited = *fifo_front(&machine->exited);
	struct machine_thread *thread = table_find(&machine->threads, &exited.tid);

	fifo_pop(&machine->exited);
	machine->exited_mappings -= exited.mappings;

	/* With another time, the ID has been used again. */
	if (thread && thread->exit_time == exited.time) {
		drop_tasks(machine, thread, thread->tasks.count);
		table_remove(&machine->threads, &exited.tid);
	}
}

static void add_exit(struct machine *machine, const struct exit_record *exit)
{
	struct machine_thread *thread = table_find(&machine->threads, &exit->tid);

	if (!thread)
		return;

	const struct address_space *space = vec_last(&thread->tasks)->space;
	bool counts = exit->tid == exit->pid && space->last_map;
	uint32_t mappings = counts ? (uint32_t)maps_count(vec_last(&space->versions)->maps) : 0;

	thread->exit_time = exit->time;
	machine->exited_mappings += mappings;
	vec_push(&machine->exited, (struct exited_thread){ exit->tid, mappings, exit->time });
	if (fifo_length(&machine->exited) > EXITS_REMEMBERED)
		forget_oldest_exit(machine);
}

/*
 * A thread that calls exec takes over the ID of its process's first thread, which has exited. But
 * the trace shows its old ID until it is next switched in, so that ID gets the new program too.
 */
static void pass_on_exec(struct machine *machine, const struct address_space *old, struct task new)
{
	table_each(struct machine_thread, thread, &machine->threads) {
		const struct task *task = vec_last(&thread->tasks);

		if (task->space == old && thread->exit_time == UINT64_MAX) {
			add_task(machine, new.record.pid, thread->tid, new.record.comm,
				 retain_space(new.space), new.since);
			add_exit(machine,
				 &(struct exit_record){ new.since, new.record.pid, thread->tid });
			return;
		}
	}
}

static void add_comm(struct machine *machine, const struct comm_record *comm)
{
	const struct machine_thread *known = table_find(&machine->threads, &comm->tid);
	bool had_exited = known && known->exit_time != UINT64_MAX;
	struct task *task = task_of(machine, comm->pid, comm->tid, comm->name);
	struct address_space *old = task->space;

	if (known && comm->exec) {
		task = add_task(machine, comm->pid, comm->tid, comm->name, new_space(machine, NULL),
				comm->time);
		if (had_exited && old->references > 1)
			pass_on_exec(machine, old, *task);
	} else if (strcmp(task->record.comm, comm->name) != 0) {
		add_task(machine, comm->pid, comm->tid, comm->name, retain_space(old), comm->time);
	}
}

static void add_fork(struct machine *machine, const struct fork_record *fork)
{
	/* perf makes one up, at time 0, for each thread that was running; its maps follow. */
	if (!fork->time) {
		machine_meet(machine, fork->pid, fork->tid);
		return;
	}

	const struct task *parent = machine_meet(machine, fork->parent_pid, fork->parent_tid);

	if (!parent) {
		add_task(machine, fork->pid, fork->tid, "", new_space(machine, NULL), fork->time);
		return;
	}

	add_task(machine, fork->pid, fork->tid, parent->record.comm,
		 fork->pid == fork->parent_pid ? retain_space(parent->space)
					       : new_space(machine, parent->space),
		 fork->time);
}

static void add_switch(struct machine *machine, const struct switch_record *record)
{
	machine_meet(machine, record->pid, record->tid);
	if (machine->per_thread || record->cpu == NONE)
		return;

	struct cpu *cpu = table_get(&machine->cpus, &record->cpu);
	struct time_slice *last = cpu->slices.count ? vec_last(&cpu->slices) : NULL;
	uint64_t time = last ? MAX(record->time, last->since) : record->time;
	bool goes_on = last && last->tid == record->tid && last->until == UINT64_MAX;

	if (record->kind != SWITCH_OUT && !goes_on)
		vec_push(&cpu->slices, (struct time_slice){ time, UINT64_MAX, record->tid });
	else if (record->kind == SWITCH_OUT && goes_on)
		last->until = time;
	else if (record->kind == SWITCH_OUT && !last) /* it ran before the recording began */
		vec_push(&cpu->slices, (struct time_slice){ 0, time, record->tid });
}

static void add_recording(struct machine *machine, const struct recording_record *recording)
{
	machine->per_thread = recording->per_thread;
	machine->has_idle_task =
		recording->origin == ORIGIN_PERF || recording->origin == ORIGIN_SIMPLEPERF;

	/* No record names it. */
	if (machine->has_idle_task && !recording->user_only)
		task_of(machine, 0, 0, "swapper");
}

void machine_add(struct machine *machine, const struct record *record)
{
	if (record->type == FRAME_RECORDING)
		add_recording(machine, &record->recording);
	else if (record->type == FRAME_FIT)
		machine->clock_error = record->fit.error;
	else if (record->type == FRAME_COMM && !is_outsider(machine, record->comm.pid))
		add_comm(machine, &record->comm);
	else if (record->type == FRAME_FORK && !is_outsider(machine, record->fork.pid))
		add_fork(machine, &record->fork);
	else if (record->type == FRAME_EXIT && !is_outsider(machine, record->exit.pid))
		add_exit(machine, &record->exit);
	else if (record->type == FRAME_SWITCH)
		add_switch(machine, &record->switch_in);
	else if (record->type == FRAME_POKE)
		note_change(machine, (struct machine_change){ record->time, NONE, NULL });
}

struct address_space *machine_space_of(struct machine *machine, const struct map_record *map)
{
	if (map->kind != MAP_USER)
		return map->kind == MAP_KERNEL ? machine->kernel : machine->guest;

	const struct task *task = latest_task(machine, map->tid);

	if (!task || task->record.pid != map->pid)
		task = task_of(machine, map->pid, map->pid, "");
	return task->space;
}

static enum image_kind kind_of(const struct mapping *mapping)
{
	return ((const struct image *)mapping->image)->record.kind;
}

/* Anonymous memory has no known code, and a JIT's code lies in it. */
static bool is_in_no_file(const struct mapping *mapping)
{
	return kind_of(mapping) == IMAGE_ANONYMOUS || kind_of(mapping) == IMAGE_JIT;
}

bool mappings_conflict(const struct mapping *old, const struct mapping *new)
{
	if (is_in_no_file(old) && is_in_no_file(new) &&
	    (kind_of(old) == IMAGE_ANONYMOUS || kind_of(new) == IMAGE_ANONYMOUS))
		return false;

	/* A kernel's own code is never replaced, but its map may reach over the room for more. */
	if (kind_of(old) == IMAGE_KERNEL && kind_of(new) != IMAGE_KERNEL)
		return false;
	return !mappings_agree(old, new);
}

static bool replaces_code(const struct maps *maps, const struct mapping *mapping)
{
	for (struct mapping old = { .end = mapping->start }; old.end < mapping->end;) {
		uint64_t address = old.end;

		old = EVERYWHERE;
		if (maps_find(maps, address, &old) && mappings_conflict(&old, mapping))
			return true;
	}
	return false;
}

/*
 * Maps a kernel of unknown size around its modules, or anonymous memory around a JIT's code: each
 * mprotect() records that memory again.
 */
static void add_beneath(struct maps **maps, const struct mapping *mapping)
{
	for (uint64_t address = mapping->start; address < mapping->end;) {
		struct mapping old = EVERYWHERE, part = *mapping;
		bool stays = maps_find(*maps, address, &old) &&
			     (kind_of(mapping) != IMAGE_ANONYMOUS || kind_of(&old) == IMAGE_JIT);

		part.start = address;
		address = part.end = MIN(old.end, mapping->end);
		if (!stays)
			maps_add(maps, &part);
	}
}

struct error *machine_map(struct machine *machine, const struct map_record *map)
{
	/* perf gives a kernel no size when it may not read its addresses. It lies under modules. */
	bool is_open = !map->size && (map->kind == MAP_KERNEL || map->kind == MAP_GUEST);
	struct mapping mapping = { map->start,
				   is_open ? UINT64_MAX : add_saturating(map->start, map->size),
				   map->start, map->offset,
				   image_cache_image(machine->image_cache, map) };

	if (mapping.start == mapping.end ||
	    (map->kind == MAP_USER && is_outsider(machine, map->pid)))
		return NULL;
	if (map->kind == MAP_DUMP) {
		if (machine->dumps.count == MAX_DUMPS)
			return error_new("more than %d memory dumps", MAX_DUMPS);
		vec_push(&machine->dumps, (struct memory_dump){ mapping, map->cpu, map->spaces });
		return NULL;
	}

	struct address_space *space = machine_space_of(machine, map);
	struct map_version latest = *vec_last(&space->versions);

	if (maps_count(latest.maps) >= MAX_MAPPINGS)
		return error_new("a process has more than %d mappings", MAX_MAPPINGS);
	if (!is_open && map->time > latest.since && replaces_code(latest.maps, &mapping)) {
		struct machine_change change = { map->time, NONE, retain_space(space) };

		latest = (struct map_version){ .maps = maps_copy(latest.maps),
					       .since = note_change(machine, change),
					       .tid = kind_of(&mapping) == IMAGE_JIT ? NONE
										     : map->tid };
		vec_push(&space->versions, latest);
	}
	if (is_open || kind_of(&mapping) == IMAGE_ANONYMOUS)
		add_beneath(&latest.maps, &mapping);
	else
		maps_add(&latest.maps, &mapping);
	latest.serial = ++machine->last_serial;
	*vec_last(&space->versions) = latest;
	space->last_map = MAX(space->last_map, map->time);
	return NULL;
}

/* How many items of an array, which is in the order of their `field`, have one up to `time`. */
#define COUNT_UNTIL(vec, field, time)                                                              \
	PARTITION_POINT(i, (vec)->count, (vec)->items[i].field <= (time))

uint64_t machine_next_change(const struct machine *machine, int32_t cpu_number, uint64_t from)
{
	const struct cpu *cpu = table_find(&machine->cpus, &cpu_number);
	uint64_t earliest = subtract_saturating(from, machine->clock_error);
	size_t next = COUNT_UNTIL(&machine->changes, time, earliest);
	uint64_t time =
		next < machine->changes.count ? machine->changes.items[next].time : UINT64_MAX;

	if (cpu && (next = COUNT_UNTIL(&cpu->slices, since, earliest)) < cpu->slices.count)
		time = MIN(time, cpu->slices.items[next].since);
	if (time == UINT64_MAX)
		return time;
	return MAX(subtract_saturating(time, machine->clock_error), add_saturating(from, 1));
}

void machine_settle(struct machine *machine, uint64_t settled)
{
	uint64_t time = subtract_saturating(settled, machine->clock_error);
	size_t passed = COUNT_UNTIL(&machine->changes, time, time);

	for (size_t n = 0; n < passed; n++) {
		struct address_space *space = machine->changes.items[n].space;
		struct machine_thread *thread =
			table_find(&machine->threads, &machine->changes.items[n].tid);

		if (thread)
			drop_tasks(machine, thread, index_at(&thread->tasks, time));
		if (space) {
			drop_versions(space, index_at(&space->versions, time));
			release_space(space);
		}
	}
	vec_remove(&machine->changes, 0, passed);
	while (machine->exited_mappings > EXITED_MAPPINGS && fifo_length(&machine->exited) &&
	       fifo_front(&machine->exited)->time < time)
		forget_oldest_exit(machine);
	table_each(struct cpu, cpu, &machine->cpus)
		vec_remove(&cpu->slices, 0, index_at(&cpu->slices, time));
}

void machine_free(struct machine *machine)
{
	machine->clock_error = 0;
	machine_settle(machine, UINT64_MAX);
	table_each(struct machine_thread, thread, &machine->threads)
		drop_tasks(machine, thread, thread->tasks.count);
	table_each(struct cpu, cpu, &machine->cpus)
		vec_free(&cpu->slices);
	table_free(&machine->threads);
	table_free(&machine->cpus);
	release_space(machine->kernel);
	release_space(machine->guest);
	vec_free(&machine->dumps);
	vec_free(&machine->changes);
	vec_free(&machine->exited);
	vec_free(&machine->free_task_ids);
}
