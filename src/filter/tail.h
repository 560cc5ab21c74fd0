/* Holds each thread's last branches, and at the end writes them in the order that they came. */
#pragma once

#include "filter/held.h"
#include "filter/outlet.h"
#include "stream/flow_reader.h"

struct tail {
	struct holdings holdings; /* tell it of resets and new tasks */

	/* private */
	const struct flow_reader *reader;
	uint32_t limit;
	uint64_t serial;
	struct table threads;
	VEC(struct tail_source) sources;
};

void tail_init(struct tail *tail, const struct flow_reader *reader, uint32_t branches);

/* What the source gives next belongs to the track's thread, at the reader's time. */
void tail_set(struct tail *tail, const struct track *track);

void tail_steps(struct tail *tail, uint16_t source, const uint32_t *steps, size_t count);
void tail_mark(struct tail *tail, struct mark mark);

/* Writes the flow, with a dictionary and tasks of its own, and frees the tail. */
void tail_finish(struct tail *tail, struct outlet *outlet);
