/* A directory in Arm's Debug and Trace Snapshot File Format, as Arm DS and OpenCSD use it. */
#pragma once

#include "demux/demux.h"

#define SNAPSHOT_INDEX "snapshot.ini"

/* `directory` is absolute. A NULL `buffer` is the first one. */
struct error *snapshot_read(struct demux *demux, const char *directory, const char *buffer);
