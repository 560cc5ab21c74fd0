/* cs-demux's entry: tells what kind of input a path names, and turns it into a stream. */
#pragma once

#include "demux/dump/bare.h"

struct demux_options {
	const char *buffer;		/* of a snapshot, or NULL */
	const struct bare_options *raw; /* NULL unless the input is a bare dump */
	struct input_hook hook;		/* for each file that holds trace */
};

/*
 * Writes a whole stream for each recording in the input, and at least one whatever happens. Reports
 * any error, and reads on if the recording's end is known. Returns the worst of the streams'
 * statuses. A NULL or "-" path is stdin.
 */
enum status demux_path(const char *path, const struct demux_options *options, struct output *out);
