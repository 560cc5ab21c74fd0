/* Deals the pieces of TRACE frames to shards, and hands open chunks from a full one to the next. */
#pragma once

#include "split/calm.h"
#include "split/shards.h"
#include "stream/catalog.h"

/* Set the first four members and leave the rest zero. */
struct dealer {
	const struct split_options *options;
	struct catalog *catalog;
	struct shards *shards;
	struct calm *calm;

	/* private */
	VEC(struct hand) hands; /* by source */
	VEC(struct frame_run) runs;
	const struct trace_header *header;
	bool has_borrowed;
};

struct error *dealer_deal(struct dealer *dealer, const struct trace *trace);
void dealer_free(struct dealer *dealer);
