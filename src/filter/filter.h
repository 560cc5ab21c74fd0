/* Filters streams of any kind, one after another. */
#pragma once

#include "filter/last.h"
#include "stream/reader.h"

struct filter {
	/* Set by the program; the rest starts zeroed. */
	struct criteria criteria;
	struct output *out;

	/* private */
	struct functions functions;

	/* for each stream */
	bool decoded;
	struct flow_filter flow;
	struct last_branches last;
	struct catalog catalog; /* if it is not decoded */
};

/* Its `self` is the filter. */
struct stream_handler filter_handler(const struct filter *filter);

/* Frees the filter and its criteria. After whole inputs, it warns of those that matched nothing. */
void filter_finish(struct filter *filter, bool inputs_are_whole);
