#include "base/interrupt.h"

#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/error.h"

static atomic_bool seen;

static void on_interrupt(UNUSED int number)
{
	if (atomic_exchange(&seen, true))
		_exit(STATUS_INTERRUPTED);
}

void interrupt_install(void)
{
	struct sigaction action = { .sa_handler = on_interrupt, .sa_flags = SA_RESTART }, inherited;

	/* A shell shields its background jobs by ignoring the signal. */
	if (!sigaction(SIGINT, NULL, &inherited) && inherited.sa_handler != SIG_IGN)
		sigaction(SIGINT, &action, NULL);
	signal(SIGPIPE, SIG_DFL);
	signal(SIGXFSZ, SIG_IGN);
}

bool interrupted(void)
{
	return seen;
}
