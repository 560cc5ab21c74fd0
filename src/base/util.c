#include "base/util.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/error.h"

void close_descriptor(const int *fd)
{
	if (*fd >= 0)
		close(*fd);
}

void *must_have(void *allocation)
{
	if (allocation)
		return allocation;
	fprintf(stderr, "%s: out of memory\n", program_name);
	_exit(STATUS_FAILED);
}

void *xcalloc(size_t count, size_t size)
{
	return must_have(calloc(MAX(count, 1), size));
}

void *xrealloc(void *old, size_t count, size_t size)
{
	return must_have(reallocarray(old, MAX(count, 1), size));
}

void *xmemdup(const void *data, size_t size)
{
	void *copy = xrealloc(NULL, size, 1);

	return size ? memcpy(copy, data, size) : copy;
}

char *xstrdup(const char *text)
{
	return must_have(strdup(text));
}

char *xasprintf(const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	int length = vasprintf(&text, format, arguments);
	va_end(arguments);
	return must_have(length < 0 ? NULL : text);
}
