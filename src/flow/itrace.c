#include "flow/itrace.h"

#include <ctype.h>

/* perf's own defaults and limits */
#define DEFAULT_PERIOD 100000
#define DEFAULT_CHAIN 16
#define MAX_CHAIN 1024

#define SEPARATORS " ,"

/* Leaves `value` alone if no number follows. One that is too large becomes UINT64_MAX. */
static bool take_number(const char **text, uint64_t *value)
{
	char *rest;

	*text += strspn(*text, SEPARATORS);
	if (!isdigit((unsigned char)**text))
		return false;
	*value = strtoull(*text, &rest, 10);
	*text = rest;
	return true;
}

/* As in perf's CoreSight decoder, a unit scales the number but it still counts instructions. */
static struct error *take_period(const char **text, uint64_t *period)
{
	static const struct {
		const char *name;
		uint64_t scale;
	} units[] = { { "i", 1 },     { "t", 1 },	 { "ns", 1 },
		      { "us", 1000 }, { "ms", 1000000 }, { "", 1 } };
	size_t unit = 0;

	*period = DEFAULT_PERIOD;
	if (!take_number(text, period))
		return NULL;
	*text += strspn(*text, SEPARATORS);
	while (!starts_with(*text, units[unit].name))
		unit++;
	*text += strlen(units[unit].name);
	if (__builtin_mul_overflow(*period, units[unit].scale, period) || *period > INT64_MAX)
		return error_new("the period is too large");
	*period = MAX(*period, 1);
	return NULL;
}

static struct error *take_depth(const char **text, uint64_t depth, uint32_t limit, uint32_t *to)
{
	char letter = (*text)[-1];

	take_number(text, &depth);
	if (!depth || depth > limit)
		return error_new("'%c' takes a number from 1 to %u", letter, limit);
	*to = (uint32_t)depth;
	return NULL;
}

struct error *itrace_parse(const char *text, const char *letters, struct itrace *itrace)
{
	bool all_branches = false;

	*itrace = (struct itrace){ 0 };
	while (*(text += strspn(text, SEPARATORS))) {
		char letter = *text++;

		if (!strchr(letters, letter))
			return error_new("'%c' is not supported; the letters are %s", letter,
					 letters);
		all_branches |= letter == 'b';
		itrace->calls |= letter == 'c';
		itrace->returns |= letter == 'r';
		itrace->gaps |= letter == 'e';
		if (letter == 'i')
			TRY(take_period(&text, &itrace->period));
		if (letter == 'l')
			TRY(take_depth(&text, DEFAULT_HISTORY, MAX_HISTORY, &itrace->history));
		if (letter == 'g')
			TRY(take_depth(&text, DEFAULT_CHAIN, MAX_CHAIN, &itrace->chain));
	}
	itrace->branches = all_branches || itrace->calls || itrace->returns;
	/* As in perf, only instruction samples get branch stacks and call chains. */
	if (!itrace->period)
		itrace->history = itrace->chain = 0;
	if (!itrace->branches && !itrace->period && !itrace->gaps)
		return error_new("no samples were asked for; add 'b' or 'i'");
	return NULL;
}
