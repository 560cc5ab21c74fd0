/* Counts one stream's flow, as a visitor of its flow_reader. */
#pragma once

#include "profile/tally.h"
#include "stream/flow_reader.h"

/* All members are private. */
struct flow_counter {
	struct tally *tally;
	VEC(struct lane) lanes; /* by source */
	VEC(struct block) kept; /* two for each lane */
	VEC(uint64_t) runs;	/* by step */
	bool has_edge;		/* some block has reached the end of its region */
	VEC(struct path) queue;
	struct passage *passages;
	VEC(uint32_t) used_passages;
};

/* Its `self` is a flow_counter. */
extern const struct flow_visitor flow_counting;

void flow_counter_init(struct flow_counter *counter, struct tally *tally);

/* Ends the ranges that a cut stream left open, and tallies all that it holds. */
void flow_counter_finish(struct flow_counter *counter, const struct flow_reader *reader);
