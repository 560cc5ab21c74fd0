/*
 * The threads and address spaces of the traced machine, over time. cs-order puts a record ahead of
 * any trace that it might fall inside. So a record that only adds something applies at once, and
 * one that replaces something starts a new version, which waits in a chain until its time.
 *
 * Decoding threads only read this; records are added between batches.
 */
#pragma once

#include "base/table.h"
#include "decode/layout.h"

/* An address space from one exec to the next. */
struct program {
	struct layout *oldest, *latest;
	uint64_t serial;
	size_t references;

	/* What the trace has shown so far; see moment.h. */
	struct program_progress {
		struct layout *layout;
		unsigned returns; /* from system calls that may have mapped the next layout */
	} progress;
	bool entered; /* some of its code has run */
};

struct task {
	struct task_record record;
	struct program *program;
	uint64_t since;
	struct task *next;
};

struct thread {
	int32_t tid;
	struct task *oldest, *current, *latest;
};

#define MAX_DUMPS 4096

struct dump {
	struct mapping mapping;
	int32_t cpu;
	uint8_t spaces;
};

struct cpu_switches {
	int32_t cpu;
	VEC(struct switch_record) switches;
};

/* A time at which a version starts, and whose. */
struct change {
	uint64_t time;
	enum {
		CHANGE_THREAD,
		CHANGE_PROGRAM,
		CHANGE_CPU,
		CHANGE_CODE
	} kind;
	int32_t id; /* a TID or a CPU */
	struct program *program;
};

struct history {
	struct table threads, cpus;
	struct program *kernel, *guest;
	VEC(struct dump) dumps;
	uint64_t last_serial;

	/* private */
	struct library *library;
	struct output *out;
	VEC(struct change) changes;
	size_t first_change;
	VEC(uint32_t) free_ids;
	uint32_t last_id;
	struct exited_thread *exited; /* a ring */
	size_t exit_count;
};

/* It writes a TASK record to `out` for each task. */
void history_init(struct history *history, struct library *library, struct output *out);
void history_free(struct history *history);

/* Takes sideband records. Of a POKE it notes only the time. */
struct error *history_add(struct history *history, const struct record *record);

/* Makes sure that a thread which an AUX record names belongs to its process. */
void history_meet(struct history *history, int32_t pid, int32_t tid);

/* Whether a version starts after `from` and by `until`. */
bool history_changes_within(const struct history *history, uint64_t from, uint64_t until);

/* Forgets the versions that ended by this time. */
void history_settle(struct history *history, uint64_t time);
