/* Filters streams of any kind, one after another. */
#pragma once

#include "filter/last.h"
#include "stream/reader.h"

struct filter {
	/* Set by the program, which frees the criteria. */
	struct criteria criteria;
	struct output *out;

	/* private: for each stream */
	bool decoded;
	struct flow_filter flow;
	struct last_branches last;
	struct catalog catalog; /* if it is not decoded */
};

/* Its `self` is the filter. */
struct stream_handler filter_handler(const struct filter *filter);
