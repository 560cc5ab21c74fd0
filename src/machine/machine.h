/*
 * The threads and address spaces of the traced machine, over time. cs-order puts a record ahead of
 * any trace that it might fall inside. So a record that only adds something applies at once, and
 * one that replaces something starts a new version, which waits in a chain until its time.
 *
 * Decoding threads only read this; records are added between batches.
 */
#pragma once

#include "base/table.h"
#include "machine/map_version.h"

/* An address space from one exec to the next. */
struct address_space {
	struct map_version *oldest, *latest;
	uint64_t serial;
	size_t references;

	/* What the trace has shown so far; see moment.h. */
	struct address_space_progress {
		struct map_version *version;
		unsigned returns; /* from system calls that may have mapped the next layout */
	} progress;
	bool entered; /* some of its code has run */
};

struct task {
	struct task_record record;
	struct address_space *space;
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
	struct address_space *space;
};

struct machine {
	struct table threads, cpus;
	struct address_space *kernel, *guest;
	VEC(struct dump) dumps;
	uint64_t last_serial;

	/* private */
	struct image_cache *image_cache;
	struct output *out;
	VEC(struct change) changes;
	size_t first_change;
	VEC(uint32_t) free_ids;
	uint32_t last_id;
	struct exited_thread *exited; /* a ring */
	size_t exit_count;
};

/* It writes a TASK record to `out` for each task. */
void machine_init(struct machine *machine, struct image_cache *image_cache, struct output *out);
void machine_free(struct machine *machine);

/* Takes sideband records. Of a POKE it notes only the time. */
struct error *machine_add(struct machine *machine, const struct record *record);

/* Makes sure that a thread which an AUX record names belongs to its process. */
void machine_meet(struct machine *machine, int32_t pid, int32_t tid);

/* Whether a version starts after `from` and by `until`. */
bool machine_changes_within(const struct machine *machine, uint64_t from, uint64_t until);

/* Forgets the versions that ended by this time. */
void machine_settle(struct machine *machine, uint64_t time);
