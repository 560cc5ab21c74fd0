#include "split/journal.h"

/* What an entry costs beside its payload. */
#define OVERHEAD (sizeof(struct journal_entry) + 24)

/* What a record gives the latest state of: a CPU's thread, or a source. */
struct subject {
	struct subject_key {
		int32_t type, id;
	} key;
};

void journal_init(struct journal *journal)
{
	*journal = (struct journal){ 0 };
	processes_init(&journal->processes);
}

void journal_free(struct journal *journal)
{
	vec_each(entry, &journal->entries)
		free((void *)entry->frame.payload.data);
	vec_free(&journal->entries);
	processes_free(&journal->processes);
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
		  &(struct subject_key){ (int32_t)record.type,
					 is_source ? record.source.id : record.switch_in.cpu });
	return seen->count == known;
}

void journal_prune(struct journal *journal, uint64_t horizon)
{
	struct table seen = TABLE(struct subject, key);
	size_t first_kept = journal->entries.count;

	processes_mark(&journal->processes, horizon);
	for (size_t i = journal->entries.count; i--;) {
		struct journal_entry entry = journal->entries.items[i];

		if (entry.process ? entry.process->needed
				  : !is_superseded(&seen, &entry, horizon)) {
			journal->entries.items[--first_kept] = entry;
			continue;
		}
		journal->size -= entry.frame.payload.size + OVERHEAD;
		free((void *)entry.frame.payload.data);
	}
	vec_remove(&journal->entries, 0, first_kept);
	processes_sweep(&journal->processes);
	table_free(&seen);
	journal->pruned_size = journal->size;
}

struct error *journal_add(struct journal *journal, const struct frame *frame,
			  const struct record *record, uint64_t horizon)
{
	struct journal_entry entry = { *frame, processes_add(&journal->processes, record) };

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
