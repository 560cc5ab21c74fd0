/* The metadata and sideband so far, less what no later trace needs: how a new shard begins. */
#pragma once

#include "machine/machine.h"

#define MAX_JOURNAL (128 * MIB)

struct journal_entry {
	struct frame frame; /* it owns the payload */

	/* private: the serials of the address space that it describes, and of its parent; or 0 */
	uint64_t space, parent;
};

struct journal {
	VEC(struct journal_entry) entries;

	/* private */
	struct machine machine;
	size_t size, pruned_size;
};

void journal_init(struct journal *journal);
void journal_free(struct journal *journal);

/*
 * Copies the frame. No trace still to come ran before the `horizon`, a record time. Fails if more
 * than MAX_JOURNAL must be kept.
 */
struct error *journal_add(struct journal *journal, const struct frame *frame,
			  const struct record *record, uint64_t horizon);

/* Takes the thread that a run names, which keeps its process alive. */
void journal_meet(struct journal *journal, int32_t pid, int32_t tid);

/* Drops the entries that were superseded, or whose processes ended, before the horizon. */
void journal_prune(struct journal *journal, uint64_t horizon);

/* The entry's record, which points into it. */
struct record journal_record(const struct journal_entry *entry);
