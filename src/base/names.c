#include "base/names.h"

#include <search.h>

#include "base/util.h"

static int compare_names(const void *a, const void *b)
{
	return strcmp(a, b);
}

const char *names_intern(struct names *names, const char *name)
{
	const char *const *node = tfind(name, &names->tree, compare_names);

	if (!node)
		node = must_have(tsearch(xstrdup(name), &names->tree, compare_names));
	return *node;
}

void names_free(struct names *names)
{
	tdestroy(names->tree, free);
	names->tree = NULL;
}
