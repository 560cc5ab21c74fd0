/* For the fuzz targets of cs-demux. */
#pragma once

#include "demux/input.h"

/* Demultiplexes a path, and aborts unless the result keeps the promises of cs-stream(5). */
void check_demuxed(const char *path, const struct bare_options *raw);
