/*
 * Ctrl-C is when perf flushes its trace buffers, so the first SIGINT is only noted: a reader of a
 * pipe drains it, and a reader of a file stops. The second ends the program at once.
 */
#pragma once

#include <stdbool.h>

void interrupt_install(void);
bool interrupted(void);
