/*
 * Follows each thread for the fields that a sample alone cannot give: its call stack, its recent
 * instructions, its cycles, and the source line that it last showed.
 *
 * Give it what a sampler's observer is given. The queries are for the sample being delivered, and
 * their results last until the next call. Nothing here fails.
 */
#pragma once

#include "flow/sample.h"
#include "flow/stack.h"

typedef VEC(struct site) site_vec;

struct past_instruction {
	struct site site;
	uint8_t it_state;
	bool taken; /* flow left it by a branch or an exception */
};

/* What ran between two cycle counts. */
struct ipc {
	uint64_t instructions, cycles;
};

struct tracker {
	/* Set these before tracker_start(), and zero the rest. */
	bool keeps_stacks;
	uint32_t recent_branches; /* how far back to keep instructions; 0 for none */

	/* private */
	const struct catalog *catalog;
	struct stacks stacks;
	struct thread_table threads;
	VEC(struct tracked_source) sources;
	site_vec chain;
};

void tracker_start(struct tracker *tracker, const struct flow_reader *reader);
void tracker_free(struct tracker *tracker);

void tracker_steps(struct tracker *tracker, const struct track *track, const uint32_t *steps,
		   size_t count);
void tracker_mark(struct tracker *tracker, const struct track *track, const struct mark *mark);
void tracker_reset(struct tracker *tracker);

/* How many callers lie beneath the function that a branch enters, or that a return leaves. */
uint32_t tracker_depth(const struct tracker *tracker, const struct sample *sample);

/* An instruction sample's site, and then each return address: at most `limit` in all. */
const site_vec *tracker_chain(struct tracker *tracker, const struct sample *sample, uint32_t limit);

/* The instructions from the oldest of the recent branches up to an instruction sample's own. */
const struct past_instruction *tracker_recent(struct tracker *tracker, const struct sample *sample,
					      size_t *count);

/* What the cycle counts of the sample's source have covered since this was last called for it. */
struct ipc tracker_take_ipc(struct tracker *tracker, const struct sample *sample);

/* Whether the sample's thread is on another line than when this was last called for it. */
bool tracker_line_changes(struct tracker *tracker, const struct sample *sample, uint32_t line);
