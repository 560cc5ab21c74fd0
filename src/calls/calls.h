/* Call stacks as a call tree, as folded stacks or as a timeline. */
#pragma once

#include "base/table.h"
#include "flow/stack.h"
#include "stream/reader.h"

enum calls_clock {
	CLOCK_AUTO, /* time where the trace has timestamps, and otherwise instructions */
	CLOCK_TIME,
	CLOCK_INSTRUCTIONS,
};

struct calls;

/* A format's `self` is the struct calls. Only its visitor is required. */
struct calls_format {
	struct stack_visitor visitor;
	void (*start)(struct calls *calls);
	void (*no_path)(struct calls *calls, uint64_t instructions);
	void (*end_stream)(struct calls *calls);
	void (*finish)(struct calls *calls);

	/* A frame's name as the format writes it, for the caller to free. */
	char *(*spell)(const char *name);
};

extern const struct calls_format calls_tree, calls_folded, calls_timeline;

struct calls {
	/* Set by the program. */
	const struct calls_format *format;
	enum calls_clock clock;
	struct output *out;

	/* For the format. */
	void *state;
	struct flow_reader reader;
	struct stacks stacks;
	struct names names;
	VEC(const char *) spellings; /* by function */
};

void calls_start(struct calls *calls);
void calls_finish(struct calls *calls);

/* Its `self` is a struct calls. */
extern const struct stream_handler calls_reading;

/* The spelling of a function's name. Equal ones are one pointer, which outlasts the stream. */
const char *calls_name(struct calls *calls, uint32_t function);
