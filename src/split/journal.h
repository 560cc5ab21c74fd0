/* The metadata and sideband so far, less what no later trace needs: how a new shard begins. */
#pragma once

#include "split/processes.h"

#define MAX_JOURNAL (128 * MIB)

struct journal_entry {
	struct frame frame; /* it owns the payload */
	const struct process *process;
};

struct journal {
	VEC(struct journal_entry) entries;

	/* private */
	struct processes processes;
	size_t size, pruned_size;
};

void journal_init(struct journal *journal);
void journal_free(struct journal *journal);

/* No trace still to come ran before the `horizon`, a record time. */
struct error *journal_add(struct journal *journal, const struct frame *frame,
			  const struct record *record, uint64_t horizon);
void journal_prune(struct journal *journal, uint64_t horizon);

/* The entry's record, which points into it. */
struct record journal_record(const struct journal_entry *entry);
