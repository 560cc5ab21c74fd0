/* A recording by perf or simpleperf, from its records to the stream's. */
#pragma once

#include "base/input.h"
#include "demux/demux.h"

/*
 * Starts the stream and reads one recording into it. After a failure the stream holds all that
 * could be read. `kcore_dir` is the absolute path of what `perf record --kcore` saved, or NULL.
 * `reached_end` says that the input is now at whatever follows the recording.
 */
struct error *perf_recording_read(struct demux *demux, struct input *in, const char *kcore_dir,
				  bool *reached_end);
