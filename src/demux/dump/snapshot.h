/* A directory in Arm's Debug and Trace Snapshot File Format, as Arm DS and OpenCSD use it. */
#pragma once

#include "base/input.h"
#include "demux/demux.h"

#define SNAPSHOT_INDEX "snapshot.ini"

/*
 * Starts the stream and reads one trace buffer into it: with a NULL `buffer`, the first.
 * `directory` is absolute. A device file or memory dump that is missing is only a warning.
 */
struct error *snapshot_read(struct demux *demux, const char *directory, const char *buffer,
			    struct input_hook hook);
