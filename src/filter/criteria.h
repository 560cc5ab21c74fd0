/* What the user wants kept. Flow must meet every criterion that is given, by any of its values. */
#pragma once

#include "flow/stack.h"

struct interval {
	uint64_t first, last;
};

struct wanted_name {
	char *name;
	uint64_t number; /* of a call; 0 for all */
	bool matched;
};

typedef VEC(struct interval) interval_list;
typedef VEC(struct wanted_name) name_list;

/* An empty list accepts everything. */
struct criteria {
	interval_list cpus, pids, tids, times;
	name_list comms, binaries, symbols, calls;
	bool user, kernel;
	uint32_t last; /* branches of each thread; 0 for all */

	bool kept_any; /* set by the filter */

	/* private */
	VEC(uint8_t) called; /* by function: whether `calls` names it */
};

/* These add to a list, and return false for bad text. Numbers are written 1,4-7. */
bool parse_numbers(const char *text, interval_list *list);

/* START,STOP in seconds, where either may be left out; several are separated by blanks. */
bool parse_times(const char *text, interval_list *list);

/* A comma inside brackets is part of a name, as in C++. */
bool parse_names(const char *text, name_list *list);

/* Names, each with an optional :N. */
bool parse_calls(const char *text, name_list *list);

/* Warns of each name that has matched nothing, or else if nothing was kept. */
void criteria_warn(const struct criteria *criteria, const struct functions *functions);
void criteria_free(struct criteria *criteria);

/* The stages that a stream must have been through. */
uint32_t criteria_needs(const struct criteria *criteria);

bool wants_cpu(const struct criteria *criteria, int32_t cpu);
bool wants_time(const struct criteria *criteria, uint64_t time);

/* No flow from this time on can be wanted. */
bool criteria_are_past(const struct criteria *criteria, uint64_t time);

/* By its CPU and thread. */
bool wants_track(struct criteria *criteria, const struct catalog *catalog,
		 const struct track *track);

/* By its binary and symbols; it is enough that a part of the block lies in one. */
bool wants_block(struct criteria *criteria, const struct catalog *catalog,
		 const struct block *block);

/* Whether a frame that has just been entered is a call that is named. */
bool wants_call(struct criteria *criteria, const struct functions *functions,
		const struct stack_frame *frame);

/* User or kernel: by the exception level, or where the trace gives none, by the block's image. */
bool wants_mode(const struct criteria *criteria, const struct catalog *catalog, uint8_t context,
		const struct block *block);
