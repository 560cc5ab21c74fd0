/* Tells what kind of input a path names, and reads it. */
#pragma once

#include "demux/capture.h"

struct demux_options {
	const char *buffer;	       /* of a snapshot, or NULL */
	const struct raw_options *raw; /* NULL unless the input is a bare buffer */
};

/* Writes one whole stream, whatever happens. A NULL or "-" path is stdin. */
enum status demux_path(const char *path, const struct demux_options *options, struct output *out);
