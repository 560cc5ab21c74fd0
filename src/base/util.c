#include "base/util.h"

#include <stdio.h>
#include <unistd.h>

void close_descriptor(const int *fd)
{
	if (*fd >= 0)
		close(*fd);
}

void *must_have(void *allocation)
{
	if (!allocation)
		out_of_memory();
	return allocation;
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

char *xvasprintf(const char *format, va_list arguments)
{
	char *text;

	return must_have(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *xasprintf(const char *format, ...)
{
	return FORMAT_ARGUMENTS(format);
}
