/* Which processes can still run, or have a descendant that can, and so still need their maps. */
#pragma once

#include "base/table.h"
#include "stream/record.h"

struct process {
	bool needed; /* set by processes_mark() */

	/* private */
	int32_t pid;
	struct process *parent;
	size_t threads;
	uint64_t last_time; /* of its records */
};

struct processes {
	struct table by_pid, by_tid;
	VEC(struct process *) all;
};

void processes_init(struct processes *processes);
void processes_free(struct processes *processes);

/* Takes any record, and returns the process that it belongs to, or NULL. */
const struct process *processes_add(struct processes *processes, const struct record *record);

/* A process is not needed if it and all its descendants ended before `time`. */
void processes_mark(struct processes *processes, uint64_t time);

/* Frees those that are not needed. */
void processes_sweep(struct processes *processes);
