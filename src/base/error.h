/* Errors are values: a function returns NULL, or an error that its caller now owns. */
#pragma once

#include "base/util.h"

/* Exit statuses; they also travel in a stream's closing frame. */
enum status {
	STATUS_DONE = 0,
	STATUS_FAILED = 1,
	STATUS_USAGE = 2,
	STATUS_INCOMPLETE = 3,
	STATUS_INTERRUPTED = 130,
};

struct error {
	enum status status;
	char *message; /* NULL when the user has been told already */
};

/* These two make an error with STATUS_FAILED. error_system() appends the text of errno. */
MUST_USE struct error *error_new(const char *format, ...) PRINTF(1, 2);
MUST_USE struct error *error_system(const char *format, ...) PRINTF(1, 2);

/* An error with a status and no message; NULL for STATUS_DONE. */
MUST_USE struct error *error_status(enum status status);

/* Puts "context: " before the message. Passes NULL through. */
MUST_USE struct error *error_within(struct error *error, const char *format, ...) PRINTF(2, 3);

/* Returns `first` and frees `second`; or `second`, if `first` is NULL. */
MUST_USE struct error *error_first(struct error *first, struct error *second);

/* Prints the message, frees the error and returns its status. Takes NULL. */
enum status error_report(struct error *error);
void error_free(struct error *error);

/* Interrupted outranks failed, which outranks incomplete. */
enum status status_worse(enum status a, enum status b);

/* After failure or Ctrl-C a result is partial, so a file that holds it must not appear. */
static inline bool status_is_complete(enum status status)
{
	return status == STATUS_DONE || status == STATUS_INCOMPLETE;
}

/*
 * One line for the user. Arguments may hold text from a recording: it is made printable. The
 * program defines this (cmd/process.c); the library has none, so its code cannot print.
 */
void warn_user(const char *format, ...) PRINTF(1, 2);

#define TRY(call)                                                                                  \
	do {                                                                                       \
		struct error *failure = (call);                                                    \
		if (unlikely(failure))                                                             \
			return failure;                                                            \
	} while (0)
