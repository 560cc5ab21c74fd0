/*
 * The /tmp/perf-PID.map in which a JIT compiler names its code: lines of START SIZE NAME, in hex.
 */
#pragma once

#include "image/elf/symbols.h"

/*
 * Fills and indexes empty symbols, and returns how many bytes the file had. The file gives no
 * times, so of two names for one address the later counts.
 */
size_t perf_map_read(struct symbols *symbols, const struct binary *file);
