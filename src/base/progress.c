#include "base/progress.h"

#include <stdatomic.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"

#define QUIET_SECONDS 1.0
#define REDRAW_SECONDS 0.2
#define BAR_WIDTH 24

static uint64_t total; /* 0 when there is no bar */
static double started, next_draw;
static atomic_bool drawn;

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

void progress_start(uint64_t total_bytes)
{
	total = isatty(STDERR_FILENO) ? total_bytes : 0;
	started = now();
	next_draw = started + QUIET_SECONDS;
}

void progress_update(uint64_t done_bytes)
{
	if (!total || !done_bytes || now() < next_draw)
		return;

	double elapsed = now() - started, share = (double)MIN(done_bytes, total) / (double)total;
	unsigned left = (unsigned)MIN(elapsed / share - elapsed, 359999);
	char bar[BAR_WIDTH + 1] = "";

	memset(bar, '#', (size_t)(share * BAR_WIDTH));
	fprintf(stderr, "\r%s: [%-*s] %3.0f%% %.1f MB/s, %u:%02u left\033[K", program_name,
		BAR_WIDTH, bar, share * 100, (double)done_bytes / elapsed / 1e6, left / 60,
		left % 60);
	next_draw = now() + REDRAW_SECONDS;
	drawn = true;
}

void progress_clear(void)
{
	if (atomic_exchange(&drawn, false))
		fputs("\r\033[K", stderr);
}
