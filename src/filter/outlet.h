/* Writes what is left of flow: the times and contexts that it needs, and one gap for each cut. */
#pragma once

#include "stream/flow_writer.h"

/* When flow ran, and as whom: the value and detail of a MARK_CONTEXT. */
struct setting {
	uint64_t time, context_value;
	uint8_t context_detail;
};

struct outlet {
	struct flow_writer writer;

	/* private */
	uint64_t time, generation;
	VEC(struct outlet_source) sources;
};

void outlet_init(struct outlet *outlet, struct output *out);

/* Flushes the flow, and frees the outlet. */
void outlet_finish(struct outlet *outlet);

/* The setting of what the source writes next. */
void outlet_set(struct outlet *outlet, uint16_t source, const struct setting *setting);

/* Task IDs may have changed their meaning, so every context must be written anew. */
void outlet_forget_contexts(struct outlet *outlet);

void outlet_steps(struct outlet *outlet, uint16_t source, const uint32_t *steps, size_t count);
void outlet_mark(struct outlet *outlet, struct mark mark);

static inline struct mark cut_mark(uint16_t source, uint32_t location)
{
	return (struct mark){
		.kind = MARK_GAP, .detail = GAP_FILTERED, .source = source, .value = location
	};
}
