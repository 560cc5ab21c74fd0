#include "split/journal.h"

/* What an entry costs beside its payload. */
#define OVERHEAD (sizeof(struct journal_entry) + 24)

/* What a record gives the latest state of: a CPU's thread, or a source. */
struct subject {
	struct journal_key {
		int32_t type, id;
	} key;
};

struct needed_space {
	uint64_t serial;
};

void journal_init(struct journal *journal)
{
	*journal = (struct journal){ 0 };
	machine_init(&journal->machine, NULL, NULL);
}

void journal_free(struct journal *journal)
{
	vec_each(entry, &journal->entries)
		free((void *)entry->frame.payload.data);
	vec_free(&journal->entries);
	machine_free(&journal->machine);
}

struct record journal_record(const struct journal_entry *entry)
{
	struct record record;

	error_free(record_parse(&entry->frame, &record)); /* it has been parsed before */
	return record;
}

/* Takes the entries from last to first. */
static bool is_superseded(struct table *seen, const struct journal_entry *entry, uint64_t horizon)
{
	if (entry->frame.type != FRAME_SOURCE && entry->frame.type != FRAME_SWITCH)
		return false;

	struct record record = journal_record(entry);
	bool is_source = record.type == FRAME_SOURCE;
	size_t known = seen->count;

	if (!is_source && record.time >= horizon)
		return false;
	table_get(seen,
		  &(struct journal_key){ (int32_t)record.type,
					 is_source ? record.source.id : record.switch_in.cpu });
	return seen->count == known;
}

void journal_prune(struct journal *journal, uint64_t horizon)
{
	struct table seen = TABLE(struct subject, key);
	struct table needed = TABLE(struct needed_space, serial);
	size_t first_kept = journal->entries.count;

	machine_settle(&journal->machine, horizon);
	table_each(struct machine_thread, thread, &journal->machine.threads)
		if (thread->exit_time >= horizon)
			vec_each(task, &thread->tasks)
				table_get(&needed, &task->space->serial);

	/* Backwards, because a child needs what its parent had mapped before the fork. */
	for (size_t i = journal->entries.count; i--;) {
		struct journal_entry entry = journal->entries.items[i];

		if (entry.space ? table_find(&needed, &entry.space) != NULL
				: !is_superseded(&seen, &entry, horizon)) {
			table_get(&needed, &entry.parent);
			journal->entries.items[--first_kept] = entry;
			continue;
		}
		journal->size -= entry.frame.payload.size + OVERHEAD;
		free((void *)entry.frame.payload.data);
	}
	vec_remove(&journal->entries, 0, first_kept);
	table_free(&needed);
	table_free(&seen);
	journal->pruned_size = journal->size;
}

static uint64_t space_of(struct journal *journal, int32_t pid, int32_t tid)
{
	const struct task *task = machine_meet(&journal->machine, pid, tid);

	return task ? task->space->serial : 0;
}

void journal_meet(struct journal *journal, int32_t pid, int32_t tid)
{
	machine_meet(&journal->machine, pid, tid);
}

struct error *journal_add(struct journal *journal, const struct frame *frame,
			  const struct record *record, uint64_t horizon)
{
	struct journal_entry entry = { .frame = *frame };

	if (record->type == FRAME_FORK && record->time)
		entry.parent = space_of(journal, record->fork.parent_pid, record->fork.parent_tid);

	/* A thread that only its EXIT names must be met first, or it would never end. */
	if (record->type == FRAME_EXIT)
		entry.space = space_of(journal, record->exit.pid, record->exit.tid);
	machine_add(&journal->machine, record);
	if (record->type == FRAME_MAP && record->map.kind == MAP_USER)
		entry.space = machine_space_of(&journal->machine, &record->map)->serial;
	else if (record->type == FRAME_COMM)
		entry.space = space_of(journal, record->comm.pid, record->comm.tid);
	else if (record->type == FRAME_FORK)
		entry.space = space_of(journal, record->fork.pid, record->fork.tid);
	entry.frame.payload.data = xmemdup(frame->payload.data, frame->payload.size);
	vec_push(&journal->entries, entry);
	journal->size += frame->payload.size + OVERHEAD;
	if (journal->size < journal->pruned_size + journal->pruned_size / 4 + MIB)
		return NULL;
	journal_prune(journal, horizon);
	if (journal->size > MAX_JOURNAL)
		return error_new(
			"a shard would begin with more than %zu MiB of maps and other sideband",
			MAX_JOURNAL / MIB);
	return NULL;
}
