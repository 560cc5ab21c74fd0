/* Adds streams to a profile: decoded ones and partial profiles, in any mix. */
#pragma once

#include "profile/counter.h"
#include "profile/formats.h"
#include "stream/reader.h"

struct profile_input {
	struct profile *profile;
	uint32_t needs; /* stages that every input must have been through */

	/* What to read from the files of the binaries that `binary` names, or of all. */
	const char *binary;
	bool wants_segments;
	bool wants_lines; /* if the stream has them */

	/* private */
	struct flow_reader reader;
	struct counter counter;
	struct partial_reader partial;
	struct image_files *image_files;
};

/* Its `self` is a profile_input. */
extern const struct stream_handler profile_reading;
