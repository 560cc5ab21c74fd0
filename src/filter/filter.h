/* Filters streams of any kind. */
#pragma once

#include "filter/criteria.h"
#include "stream/reader.h"

struct filter {
	struct criteria criteria;
	struct output *out;

	/* private: for each stream */
	struct sieve *sieve;	/* if it is decoded */
	struct catalog catalog; /* if not */
};

/* Its functions take the filter. */
struct stream_handler filter_handler(const struct filter *filter);
