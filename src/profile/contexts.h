/*
 * Counts one binary's ranges by their calling context, as the samples that llvm-profgen
 * --perfscript reads. Equal samples are written once with their count, whenever the table is full
 * and at the end of each stream, so memory is bounded.
 */
#pragma once

#include "flow/stack.h"
#include "image/debug_info.h"
#include "image/name.h"
#include "stream/reader.h"

/* Set the first two members, and zero the rest. */
struct context_profile {
	struct image_choice choice; /* its `path` stays NULL if no image has the name */
	struct output *out;

	/* private */
	byte_vec build_id;
	struct flow_reader reader;
	struct stacks stacks;
	struct image_files *image_files;
	VEC(bool) chosen; /* by image */
	image_segment_vec segments;
	VEC(struct open_sample) samples; /* by source */
	struct thread_table interruptions;
	struct table nodes;
};

/* Its `self` is a context_profile. */
extern const struct stream_handler context_reading;

void context_profile_free(struct context_profile *profile);
