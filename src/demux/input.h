/* cs-demux's entry: tells what kind of input a path names, and turns it into a stream. */
#pragma once

#include "demux/dump/bare.h"

struct demux_options {
	const char *buffer;		/* of a snapshot, or NULL */
	const struct bare_options *raw; /* NULL unless the input is a bare dump */
	struct input_hook hook;		/* for each file that holds trace */
};

/*
 * Writes one whole stream, whatever happens, reports any error, and returns the status that the
 * stream closed with. A NULL or "-" path is stdin.
 */
enum status demux_path(const char *path, const struct demux_options *options, struct output *out);
