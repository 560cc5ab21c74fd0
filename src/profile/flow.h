/* Counts one stream's flow, as a visitor of its flow_reader. */
#pragma once

#include "profile/tally.h"
#include "stream/flow_reader.h"

/* All members are private. */
struct flow_counter {
	struct tally *tally;
	VEC(uint64_t) positions; /* by block */
	VEC(uint64_t) runs;	 /* by step */
	struct passage *passages;
	VEC(uint32_t) used_passages;
};

/* Its `self` is a flow_counter. */
extern const struct flow_visitor flow_counting;

void flow_counter_init(struct flow_counter *counter, struct tally *tally);

/* Tallies what it still holds, so the reader must still be there. */
void flow_counter_finish(struct flow_counter *counter);
