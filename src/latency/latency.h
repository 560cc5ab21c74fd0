/*
 * cs-latency: what each function's calls took, in each weight that the trace gives.
 *
 * Set the options and call latency_init(). Read the streams with latency_handler, call
 * latency_finish(), write the report, and call latency_free().
 */
#pragma once

#include "flow/call_reader.h"
#include "latency/distribution.h"
#include "stream/reader.h"

struct latency_options {
	const char *function; /* only this one, with a histogram and its slowest calls; or NULL */
	uint64_t slowest;     /* how many of those */
	enum weight weight;   /* that ranks functions and calls */
	bool has_weight;      /* otherwise it is the last that the first stream gives */
};

/* One weight of some calls. Until latency_finish(), only `calls`, `max` and `slowest` are set. */
struct call_figures {
	uint64_t calls, min, median, p99, max, total;
	uint64_t slowest; /* the number of the first call that took `max` */
};

/* The functions of one name. */
struct function_latency {
	uint32_t function; /* the ID of the first */
	bool is_wanted;
	uint64_t calls;
	uint64_t with_gap, unfinished;
	struct call_figures figures[2][WEIGHT_COUNT]; /* of returned and of unfinished calls */
};

struct slow_call {
	uint64_t rank; /* its value in the ranking weight */
	uint64_t number, start_time;
	uint64_t took[WEIGHT_COUNT];
	uint64_t running; /* the part of its time in which the thread was traced */
	int32_t tid;
	bool has_gap, returned;
};

/* The calls that took from `low` to `high`, both included. */
struct histogram_bar {
	uint64_t low, high, calls;
};

struct latency {
	struct latency_options options;

	/* The result: functions with calls, the greatest total first. */
	struct functions functions;
	VEC(struct function_latency) rows;
	VEC(struct slow_call) slowest; /* the slowest first */
	VEC(struct histogram_bar) histogram;

	/* private */
	struct call_reader reader;
	bool has_flow;
	bool known[WEIGHT_COUNT]; /* in this stream */
	struct distribution distribution;
	struct error *error;
};

void latency_init(struct latency *latency);
void latency_free(struct latency *latency);

/* Its `self` is a struct latency. It refuses a stream that lacks the ranking weight. */
extern const struct stream_handler latency_handler;

struct error *latency_finish(struct latency *latency);

/* Those of the calls that returned, or of the unfinished ones if none did. */
static inline const struct call_figures *latency_figures(const struct function_latency *row)
{
	return row->figures[row->unfinished == row->calls];
}

static inline bool latency_is_exact(const struct function_latency *row)
{
	return !row->with_gap && !row->unfinished;
}

void latency_write_text(const struct latency *latency, struct output *out);
void latency_write_json(const struct latency *latency, struct output *out);
