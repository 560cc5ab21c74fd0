/* Writes the samples of decoded streams as one perf.data. */
#pragma once

#include "inject/mirror.h"
#include "report/sample.h"
#include "report/stack.h"

struct injector {
	/* private */
	struct itrace itrace;
	struct perf_file file;

	/* For each stream */
	struct sampler sampler;
	struct mirror mirror;
	struct stacks stacks;
	const struct stack *stack; /* of the current step */
	uint64_t kernel_start;
	VEC(uint64_t) chain;
	VEC(struct perf_branch_entry) branches;
};

/* Unless it is `piped`, the output must be seekable. */
void injector_init(struct injector *injector, const struct itrace *itrace, struct output *out,
		   bool piped);

/* A stream_handler's three functions. */
struct error *injector_begin(void *self, uint32_t stages);
struct error *injector_add(void *self, const struct frame *frame, const struct record *record);
struct error *injector_end(void *self, enum status status);

/* Completes the output, and frees the injector. */
struct error *injector_finish(struct injector *injector);
