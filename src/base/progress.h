/* A progress bar on stderr: only on a terminal, and only once the work has lasted a second. */
#pragma once

#include <stdint.h>

void progress_start(uint64_t total_bytes);
void progress_update(uint64_t done_bytes);

/* Erases the bar; the next update draws it again. */
void progress_clear(void);
