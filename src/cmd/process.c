#include "cmd/process.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/text.h"

#define QUIET_SECONDS 1.0
#define REDRAW_SECONDS 0.2
#define BAR_WIDTH 24
#define HEAP_SLACK (4 << 20)

static const char *program_name = "cs-pipe";
static atomic_bool interrupt_seen, bar_drawn;

static void on_interrupt(UNUSED int number)
{
	if (atomic_exchange(&interrupt_seen, true))
		_exit(STATUS_INTERRUPTED);
}

void process_init(const char *name)
{
	struct sigaction action = { .sa_handler = on_interrupt, .sa_flags = SA_RESTART }, inherited;

	program_name = name;

	/* Otherwise the buffers of each frame go back to the kernel, and are faulted in again. */
	mallopt(M_MMAP_THRESHOLD, HEAP_SLACK);
	mallopt(M_TOP_PAD, HEAP_SLACK);

	/*
	 * Otherwise a file would take a closed descriptor's number, and messages could land in it.
	 */
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);

	/* A shell shields its background jobs by ignoring the signal. */
	if (!sigaction(SIGINT, NULL, &inherited) && inherited.sa_handler != SIG_IGN)
		sigaction(SIGINT, &action, NULL);
	signal(SIGPIPE, SIG_DFL);
	signal(SIGXFSZ, SIG_IGN);
}

bool interrupted(void)
{
	return interrupt_seen;
}

void warn_user(const char *format, ...)
{
	autofree char *message = FORMAT_ARGUMENTS(format);
	autofree char *printable = text_printable(message);

	progress_clear();
	fprintf(stderr, "%s: %s\n", program_name, printable);
}

void out_of_memory(void)
{
	fprintf(stderr, "%s: out of memory\n", program_name);
	_exit(STATUS_FAILED);
}

void progress_update(const struct input *in)
{
	static double started, next_draw;
	static bool wanted;
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);

	double now = (double)time.tv_sec + (double)time.tv_nsec / 1e9;

	if (!in->bytes_read) {
		wanted = in->size && isatty(STDERR_FILENO);
		started = now;
		next_draw = now + QUIET_SECONDS;
	}
	if (!wanted || now < next_draw)
		return;

	double done = (double)MIN(in->bytes_read, in->size), share = done / (double)in->size;
	unsigned left = (unsigned)MIN((now - started) * (1 / share - 1), 359999);
	char bar[BAR_WIDTH + 1] = "";

	memset(bar, '#', (size_t)(share * BAR_WIDTH));
	fprintf(stderr, "\r%s: [%-*s] %3.0f%% %.1f MB/s, %u:%02u left\033[K", program_name,
		BAR_WIDTH, bar, share * 100, done / (now - started) / 1e6, left / 60, left % 60);
	next_draw = now + REDRAW_SECONDS;
	bar_drawn = true;
}

void progress_clear(void)
{
	if (atomic_exchange(&bar_drawn, false))
		fputs("\r\033[K", stderr);
}
