/*
 * cs-calls: call stacks in one of several formats. Fill in the options, call calls_start(), read
 * any number of streams with calls_reading, and call calls_finish().
 */
#pragma once

#include "flow/call_reader.h"
#include "stream/reader.h"

struct calls;

/* Every function takes the struct calls as its `self`, and may be NULL. */
struct calls_format {
	bool is_timeline, shows_no_times;
	struct call_visitor visitor;
	void (*start)(struct calls *calls);

	/* After each frame of a stream, when no visitor's call is under way. */
	void (*tidy)(struct calls *calls);

	/* All flow has run, and the frames that are still open have not been left yet. */
	void (*end_flow)(struct calls *calls);
	void (*end_stream)(struct calls *calls);
	void (*finish)(struct calls *calls);
};

extern const struct calls_format calls_tree, calls_folded, calls_flame_graph, calls_timeline,
	calls_perfetto, calls_backtrace;

struct calls {
	/* Set by the program. */
	const struct calls_format *format;
	enum weight weight; /* what stacks are weighed in, or a timeline counts */
	bool falls_back;    /* to instructions, in a stream that lacks that weight */
	bool tail_calls, inlined, json;
	size_t max_depth;      /* SIZE_MAX for none */
	bool has_min_duration; /* otherwise a timeline chooses one */
	uint64_t min_duration;
	struct output *out;

	/* For the format. */
	void *state;
	struct call_reader reader;
	struct functions functions;
	enum weight stream_weight;

	/* private */
	bool has_flow;
	VEC(char *) printable_names; /* by function */
};

void calls_start(struct calls *calls);
void calls_finish(struct calls *calls);

/* Its `self` is a struct calls. It fails for a weight or option that the stream cannot give. */
struct stream_handler calls_reading(const struct calls *calls);

/* A function's name, safe on a terminal and on one line. It lasts until calls_finish(). */
const char *calls_printable_name(struct calls *calls, uint32_t function);

/* A thread's name, or else its number, as in ":1234". The caller frees it. */
char *calls_thread_name(const struct calls *calls, const struct stack *stack);

/* What an exception of that enum branch_kind is called. */
const char *calls_exception_name(unsigned kind);
