/* Writes perf.data, in a form old enough for every reader: see perf.data-file-format.txt. */
#pragma once

#include "perf/format.h"
#include "stream/record.h"

#define PERF_COMM_SIZE 16

/* In the order of their IDs. */
enum perf_event {
	EVENT_BRANCHES,
	EVENT_INSTRUCTIONS,
	EVENT_COUNT
};

struct perf_events {
	uint64_t periods[EVENT_COUNT];	    /* 0 for an event that has no samples */
	bool has_chains, has_branch_stacks; /* of instruction samples */
};

struct perf_sample {
	enum perf_event event;
	uint16_t mode; /* PERF_RECORD_MISC_USER and the like */
	uint64_t ip, target, period;
	const uint64_t *chain;
	const struct perf_branch_entry *branches;
	size_t chain_size, branch_count;
};

struct perf_file {
	struct output *out;
	struct perf_events events;
	bool piped; /* otherwise `out` must be seekable */

	/* private; zeroed at first */
	bool begun;
	uint32_t cpus;
	uint64_t position, data_offset, last_round;
	byte_vec record;
	byte_vec features[16]; /* by number */
};

/* Comes before any record. Only the first call counts, since a file has one header. */
void perf_file_begin(struct perf_file *file, const struct recording_record *recording);

/*
 * Says that the machine has at least this many CPUs. The pipe form takes it only before it begins.
 */
void perf_file_count_cpus(struct perf_file *file, uint32_t cpus);

/* Times must not decrease between two calls of perf_file_settle(). */
void perf_write_sample(struct perf_file *file, const struct perf_sample_id *id,
		       const struct perf_sample *sample);
void perf_write_comm(struct perf_file *file, const struct perf_sample_id *id, const char *comm,
		     bool exec);
void perf_write_map(struct perf_file *file, const struct perf_sample_id *id,
		    const struct map_record *map);

/* Code that the kernel generated, named by the map's path. It `replaces` other such code. */
void perf_write_kernel_symbol(struct perf_file *file, const struct perf_sample_id *id,
			      const struct map_record *map, bool replaces);
void perf_write_error(struct perf_file *file, const struct perf_sample_id *id, uint64_t ip,
		      uint32_t code, const char *message);
void perf_write_build_id(struct perf_file *file, uint16_t mode, const char *path,
			 struct bytes build_id);

/* Has the reader deliver all that came so far, so that it is not sorted in with what follows. */
void perf_file_settle(struct perf_file *file);

/* Completes the file, and frees all but `out`. */
struct error *perf_file_finish(struct perf_file *file);
