#include "print/columns.h"

static const char *const names[] = {
	"comm",	      "pid",	 "tid",	       "cpu",	     "time",	    "traceid",
	"period",     "event",	 "flags",      "ip",	     "sym",	    "symoff",
	"dso",	      "addr",	 "end",	       "count",	     "srcline",	    "brstack",
	"insn",	      "disasm",	 "timestamp",  "function",   "dsoff",	    "insnlen",
	"callindent", "srccode", "brstacksym", "brstackoff", "brstackinsn", "ipc",
};

const char *column_name(unsigned set)
{
	return names[__builtin_ctz(set)];
}

static unsigned column_called(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (strcmp(name, names[i]) == 0)
			return 1u << i;
	return 0;
}

static bool has_sign(const char *name)
{
	return *name == '+' || *name == '-';
}

struct error *columns_parse(const char *text, struct columns *columns)
{
	/* To perf, all samples that come from trace are hardware events. */
	autofree char *copy = xstrdup(starts_with(text, "hw:") ? text + strlen("hw:") : text);
	/* perf's manual writes -F,-time, so that the list does not look like an option. */
	char *rest = copy + (*copy == ',');
	bool adjusts = has_sign(rest);

	if (!adjusts)
		*columns = (struct columns){ .replaces_defaults = true };
	for (const char *name; (name = strsep(&rest, ","));) {
		unsigned column = column_called(name + has_sign(name));

		if (!column)
			return error_new("there is no field '%s'", name + has_sign(name));
		if (has_sign(name) != adjusts)
			return error_new("give either every field a + or -, or none");
		columns->named &= ~column;
		columns->removed &= ~column;
		*(*name == '-' ? &columns->removed : &columns->named) |= column;
	}
	return NULL;
}
