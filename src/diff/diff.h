/*
 * cs-diff: where two runs part ways, and what each spent in each function.
 *
 * Set the first two members and call diff_init(). For runs 0 and 1 in turn, call diff_begin_run()
 * and read its streams with diff_handler. Then call diff_finish(), write the report, and call
 * diff_free().
 */
#pragma once

#include "diff/divergence.h"
#include "flow/stack.h"
#include "stream/reader.h"

/* What a function itself ran in one run, without the functions that it called. */
struct function_cost {
	uint64_t calls;
	uint64_t spent[WEIGHT_COUNT]; /* its time is only that in which it was traced */
};

struct function_difference {
	uint32_t function;
	bool has_gap; /* flow was lost while it was on a stack, in either run */
	struct function_cost costs[2];
};

struct diff {
	enum weight weight; /* a difference in it counts too, and ranks the functions */
	bool all_weights;   /* cycles and time are counted, which takes longer */

	/* The result: the functions that differ, the greatest difference first. */
	struct functions functions;
	VEC(struct function_difference) rows;
	struct function_cost totals[2];
	bool known[WEIGHT_COUNT]; /* in every stream */
	struct comparison comparison;

	/* private */
	unsigned run;
	bool has_flow;
	struct sharer sharer;
	struct stacks stacks;
};

void diff_init(struct diff *diff);
void diff_free(struct diff *diff);
void diff_begin_run(struct diff *diff, unsigned run);

/* Its `self` is a struct diff. It refuses a stream that lacks the weight. */
extern const struct stream_handler diff_handler;

struct error *diff_finish(struct diff *diff);
bool diff_found_any(const struct diff *diff);

/* Neither writes anything for runs that are alike. */
void diff_write_text(const struct diff *diff, struct output *out);
void diff_write_json(const struct diff *diff, struct output *out);
