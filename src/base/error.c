#include "base/error.h"

#include <errno.h>

static struct error *make(enum status status, char *message)
{
	struct error *error = xcalloc(1, sizeof(*error));

	error->status = status;
	error->message = message;
	return error;
}

struct error *error_new(const char *format, ...)
{
	return make(STATUS_FAILED, FORMAT_ARGUMENTS(format));
}

struct error *error_system(const char *format, ...)
{
	int code = errno;
	autofree char *what = FORMAT_ARGUMENTS(format);

	return error_new("%s: %s", what, strerror(code));
}

struct error *error_status(enum status status)
{
	return status == STATUS_DONE ? NULL : make(status, NULL);
}

struct error *error_within(struct error *error, const char *format, ...)
{
	if (!error || !error->message)
		return error;

	autofree char *context = FORMAT_ARGUMENTS(format);
	char *cause = error->message;

	error->message = xasprintf("%s: %s", context, cause);
	free(cause);
	return error;
}

void error_free(struct error *error)
{
	if (error)
		free(error->message);
	free(error);
}

struct error *error_first(struct error *first, struct error *second)
{
	if (!first)
		return second;
	error_free(second);
	return first;
}

enum status error_report(struct error *error)
{
	enum status status = error ? error->status : STATUS_DONE;

	if (error && error->message)
		warn_user("%s", error->message);
	error_free(error);
	return status;
}

enum status status_worse(enum status a, enum status b)
{
	if (a == STATUS_INTERRUPTED || b == STATUS_DONE)
		return a;
	return b == STATUS_INCOMPLETE && a != STATUS_DONE ? a : b;
}
