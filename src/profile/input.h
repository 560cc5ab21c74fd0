/* Adds streams to a profile: decoded ones and partial profiles, in any mix. */
#pragma once

#include "profile/counter.h"
#include "profile/output.h"
#include "stream/reader.h"

/* Set the first three members. */
struct profile_input {
	struct profile *profile;
	const struct profile_request *request;
	bool reads_files; /* of the binaries, for what the request needs of them */

	/* private */
	struct sharer sharer; /* only its reader, without a weight */
	struct counter counter;
	struct partial_reader partial;
	struct image_files *image_files;
};

/* Its `self` is a profile_input. */
extern const struct stream_handler profile_reading;
