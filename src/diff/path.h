/*
 * Where two runs part ways. A path is the sequence of branches that a thread came to, each taken or
 * not; what it ran in user space and in the kernel are two paths. The first run's paths are stored,
 * and the second run's are compared with them. Threads are paired in the order that they first ran.
 *
 * For each run call paths_begin_run(), and for each of its streams give paths_steps(), paths_gap()
 * and paths_reset() its flow, and then call paths_end_stream(). Last, call paths_finish().
 */
#pragma once

#include "base/spill.h"
#include "flow/threads.h"
#include "stream/flow_reader.h"

/* A branch instruction. Two builds have the same one if its function and its offset there agree. */
struct branch_site {
	struct branch_site_key {
		const char *binary, *function; /* the function is empty if it has no symbol */
		uint64_t offset;	       /* in the function, or else in the binary */
	} key;
	const char *file; /* empty if its line is not known */
	uint32_t line;
	bool is_conditional;
};

/* A turn is a site's index plus one, times two, plus one if the branch was taken. 0 is none. */
struct path_fork {
	uint64_t shared;     /* how many turns came before */
	uint32_t last;	     /* the last of those */
	uint32_t turns[2];   /* the next of each run; 0 where its path ends */
	bool after_gap;	     /* flow of either run was lost before it, so the runs may not differ */
	VEC(uint32_t) stack; /* for the caller: function IDs, outermost first */
};

struct thread_path {
	int32_t tids[2];
	bool has_gap; /* in either run */
	bool has_forked;
	struct path_fork fork; /* `shared` and `last` are kept up to date before that too */

	/* private */
	FIFO(struct spilled) pages;
	FIFO(uint32_t) page;
	VEC(uint32_t) unstored;
	uint64_t length, first_gap;
};

struct paths {
	VEC(struct thread_path *) paths; /* two for each thread: user space, then the kernel */
	struct table sites;

	/* private */
	unsigned run;
	size_t thread_count; /* so far in this run */
	bool has_stray_gap;  /* in flow of no thread that has run: it may have hidden any */
	struct thread_table threads;
	VEC(uint32_t) block_turns;
	struct names names;
	struct spill spill;
	struct error *error;
};

void paths_init(struct paths *paths);
void paths_free(struct paths *paths);
void paths_begin_run(struct paths *paths, unsigned run);

/*
 * Returns the fork if the second run's path forks at one of the steps, with that step's index in
 * `at`; otherwise NULL.
 */
struct path_fork *paths_steps(struct paths *paths, const struct catalog *catalog,
			      const struct track *track, const uint32_t *steps, size_t count,
			      size_t *at);
void paths_gap(struct paths *paths, const struct track *track);
void paths_reset(struct paths *paths);

/* These two report a failure of the spill. */
struct error *paths_end_stream(struct paths *paths);
struct error *paths_finish(struct paths *paths);

static inline const struct branch_site *path_site(const struct paths *paths, uint32_t turn)
{
	return (const struct branch_site *)paths->sites.entries + turn / 2 - 1;
}
