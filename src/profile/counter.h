/* Adds one stream's flow to a profile, as a visitor of its flow_reader. */
#pragma once

#include "flow/place.h"
#include "profile/profile.h"
#include "stream/flow_reader.h"

/* Set the first three members, and zero the rest. */
struct counter {
	struct profile *profile;
	const struct catalog *catalog;
	const struct sharer *sharer; /* that it visits, if the profile has a weight; or NULL */

	/* By image; NULL where nothing was counted. It outlasts counter_finish(): free it. */
	binary_vec binaries;

	/* private */
	VEC(struct known_function) functions; /* by symbol */
	VEC(struct open_range) open_ranges;   /* by source */
	struct kept_places kept;
	VEC(uint64_t) runs;    /* by step */
	VEC(uint64_t) weights; /* by block */
	bool has_edge;	       /* some block has reached the end of its region */
	VEC(struct range_path) queue;
	struct counted_path *cache;
	VEC(uint32_t) used_slots;
};

/* Its `self` is a counter. */
extern const struct flow_visitor counter_visitor;

/* Ends the ranges that a cut stream left open. Only then does the profile have every count. */
void counter_finish(struct counter *counter, const struct flow_reader *reader);
