/* Writes the samples of decoded streams as one perf.data. */
#pragma once

#include "flow/sample.h"
#include "flow/stack.h"
#include "inject/mirror.h"
#include "stream/reader.h"

struct injector {
	/* private */
	struct itrace itrace;
	struct perf_file file;

	/* For each stream */
	struct sampler sampler;
	struct mirror mirror;
	struct stacks stacks;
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
