/* Recordings of perf and simpleperf. */
#pragma once

#include "base/input.h"
#include "demux/demux.h"

/* `kcore_dir` is the absolute path of what `perf record --kcore` saved, or NULL. */
struct error *perf_read(struct demux *demux, struct input *in, const char *kcore_dir);
