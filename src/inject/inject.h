/*
 * Writes the samples of decoded streams as one perf.data. perf is told of a thread or a map when
 * flow first uses it, and not at the time of the recording's record: only flow is exact at an exec.
 */
#pragma once

#include "flow/sample.h"
#include "flow/stack.h"
#include "flow/threads.h"
#include "inject/perf_file.h"
#include "stream/reader.h"

struct injector {
	/* private */
	struct itrace itrace;
	struct perf_file file;

	/* For each stream */
	struct sampler sampler;
	struct stacks stacks;
	struct thread_table threads; /* what perf has been told */
	struct maps *generated;	     /* and of BPF programs and the like */
	VEC(bool) identified;	     /* by image: its build ID has been written */
	struct told {
		uint64_t context; /* see context_value() */
		uint32_t region;
		bool valid; /* the IDs still mean what they did */
	} last;
	uint64_t kernel_start;
	VEC(uint64_t) chain;
	VEC(struct perf_branch_entry) branches;
};

/* Unless it is `piped`, the output must be seekable. */
void injector_init(struct injector *injector, const struct itrace *itrace, struct output *out,
		   bool piped);

/* Its `self` is an injector. */
extern const struct stream_handler injector_reading;

/* Completes the output, and frees the injector. */
struct error *injector_finish(struct injector *injector);
