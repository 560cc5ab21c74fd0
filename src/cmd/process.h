/*
 * What a program has only one of: its name, stderr and signals. This also defines warn_user() and
 * out_of_memory(), which base leaves to the program.
 */
#pragma once

#include "base/input.h"

/* Call it first. Every message begins with `name`. */
void process_init(const char *name);

/*
 * Ctrl-C is when perf flushes its trace buffers, so the first SIGINT is only noted: a reader of a
 * pipe drains it, and a reader of a file stops. The second ends the program at once.
 */
bool interrupted(void);

/* Draws a bar for a file, if stderr is a terminal and the work has lasted a second. */
void progress_update(const struct input *in);

/* Erases the bar; the next update draws it again. Any thread may call it. */
void progress_clear(void);
