/*
 * The threads, processes and address spaces of the traced machine, over time.
 *
 * cs-order puts a record ahead of any trace that it may fall inside. So a record that only adds
 * something applies at once, and one that replaces something starts a new version, which is kept
 * beside the old until machine_settle() passes its time. time_bounds.h chooses among versions.
 *
 * Decoding only reads the machine, on any number of threads. The functions that change it must run
 * alone, and they move its threads, tasks and versions.
 */
#pragma once

#include "base/table.h"
#include "image/image_cache.h"
#include "machine/maps.h"

#define MAX_MAPPINGS (1 << 20) /* in one address space */
#define MAX_DUMPS 4096

struct map_version {
	struct maps *maps;
	uint64_t serial; /* versions with the same one have the same maps */
	uint64_t since;	 /* when it replaced the one before */
	int32_t tid;	 /* of the thread whose mmap replaced it; NONE for code that a JIT wrote */
};

/* The kernel's memory, or a process's from its fork or exec to its next exec. */
struct address_space {
	VEC(struct map_version) versions; /* oldest first; never empty */
	uint64_t serial;
	uint64_t last_map; /* the time of its latest map record; 0 without one of its own */
	size_t references;
};

/* A thread while it has one name and one address space. */
struct task {
	struct task_record record;
	struct address_space *space;
	uint64_t since;
};

struct machine_thread {
	int32_t tid;
	VEC(struct task) tasks; /* oldest first; never empty */
	uint64_t exit_time;	/* UINT64_MAX while it lives */
};

/* A time for which a thread had a CPU. */
struct time_slice {
	uint64_t since, until; /* `until` is UINT64_MAX without a record of its end */
	int32_t tid;	       /* 0 when idle, and for a thread outside perf's PID namespace */
};

struct cpu {
	int32_t number;
	VEC(struct time_slice) slices; /* oldest first; never empty */
};

/* The index of the task or version that is in force at a time. The first always has been. */
#define index_at(vec, time)                                                                        \
	PARTITION_POINT(nth, (vec)->count - 1, (vec)->items[nth + 1].since <= (time))

/* Memory that every process sees: see MAP_DUMP. */
struct memory_dump {
	struct mapping mapping;
	int32_t cpu;
	uint8_t spaces;
};

struct machine {
	struct table threads, cpus;
	struct address_space *kernel, *guest;
	VEC(struct memory_dump) dumps;
	bool has_idle_task;   /* as under Linux, ID 0 is not a process */
	bool per_thread;      /* each chunk is one thread's, so there are no time slices */
	uint64_t clock_error; /* how far a piece's bounds may be from the clock of the records */

	/* private */
	struct image_cache *image_cache;
	struct output *out;
	VEC(struct machine_change) changes; /* oldest first */
	FIFO(struct exited_thread) exited;
	size_t exited_mappings;
	VEC(uint32_t) free_task_ids;
	uint32_t last_task_id;
	uint64_t last_serial;
};

/*
 * The cache gives maps their images, and must outlive the machine, which writes a TASK record to
 * `out` for each new task. Both may be NULL, for a machine that is given no maps.
 */
void machine_init(struct machine *machine, struct image_cache *image_cache, struct output *out);
void machine_free(struct machine *machine);

/* Takes any record, in stream order, and ignores a MAP. Of a POKE it notes only the time. */
void machine_add(struct machine *machine, const struct record *record);

/* Fails only at a limit. */
struct error *machine_map(struct machine *machine, const struct map_record *map);

/* Whether two of the machine's mappings give different code where they overlap. */
bool mappings_conflict(const struct mapping *old, const struct mapping *new);

/* The thread's latest task. One that is new joins its process. NULL if an ID is NONE. */
const struct task *machine_meet(struct machine *machine, int32_t pid, int32_t tid);

/* The latest address space of the process that made the map, or a kernel's. Not for a dump. */
struct address_space *machine_space_of(struct machine *machine, const struct map_record *map);

/*
 * The first time after `from` at which trace of this CPU may mean something else, given the clock's
 * error; or UINT64_MAX.
 */
uint64_t machine_next_change(const struct machine *machine, int32_t cpu_number, uint64_t from);

/* Forgets what ended by this time, which no trace that is still to come precedes. */
void machine_settle(struct machine *machine, uint64_t settled);
