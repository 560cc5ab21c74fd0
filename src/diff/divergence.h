/*
 * Where two runs part ways. A path is the sequence of branches that a thread came to, each taken or
 * not; what it ran in user space and in the kernel are two paths. The first run's paths are stored,
 * and the second run's are compared with them. Threads are paired in the order that they first ran.
 *
 * For each run call comparison_begin_run(), and for each of its streams give comparison_steps(),
 * comparison_gap() and comparison_reset() its flow, and then call comparison_end_stream(). Last,
 * call comparison_finish().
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
struct divergence {
	uint64_t shared;     /* how many turns came before */
	uint32_t last;	     /* the last of those */
	uint32_t turns[2];   /* the next of each run; 0 where its path ends */
	bool after_gap;	     /* flow of either run was lost before it, so the runs may not differ */
	VEC(uint32_t) stack; /* for the caller: function IDs, outermost first */
};

struct thread_path {
	int32_t tids[2];
	bool has_gap; /* in either run */
	bool has_diverged;
	struct divergence divergence; /* `shared` and `last` are kept up to date before that too */

	/* private */
	FIFO(struct spilled) pages;
	FIFO(uint32_t) page;
	VEC(uint32_t) unstored;
	uint64_t length, first_gap;
};

struct comparison {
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

void comparison_init(struct comparison *comparison);
void comparison_free(struct comparison *comparison);
void comparison_begin_run(struct comparison *comparison, unsigned run);

/*
 * Returns the divergence if the second run's path diverges at one of the steps, with that step's
 * index in `at`; otherwise NULL.
 */
struct divergence *comparison_steps(struct comparison *comparison, const struct catalog *catalog,
				    const struct track *track, const uint32_t *steps, size_t count,
				    size_t *at);
void comparison_gap(struct comparison *comparison, const struct track *track);
void comparison_reset(struct comparison *comparison);

/* These two report a failure of the spill. */
struct error *comparison_end_stream(struct comparison *comparison);
struct error *comparison_finish(struct comparison *comparison);

static inline const struct branch_site *comparison_site(const struct comparison *comparison,
							uint32_t turn)
{
	return (const struct branch_site *)comparison->sites.entries + turn / 2 - 1;
}
