#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <locale.h>
#include <pthread.h>
#include <stdio.h>
#include <wchar.h>
#include <wctype.h>

static locale_t utf8;

static void load_utf8(void)
{
	utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
}

/* Copies each character that `keep` accepts; `replace` writes up to four bytes for other bytes. */
static char *rewrite(const char *name, int (*keep)(wint_t), int (*replace)(char *, uint8_t))
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	size_t left = strlen(name);
	char *text = xcalloc(left + 1, 4), *end = text;

	pthread_once(&once, load_utf8);
	locale_t previous = uselocale(utf8);

	while (left) {
		wchar_t character = (uint8_t)*name;
		size_t size =
			isascii(*name) ? 1 : mbrtowc(&character, name, left, &(mbstate_t){ 0 });

		if (size <= left && keep((wint_t)character)) {
			end = mempcpy(end, name, size);
		} else {
			end += replace(end, (uint8_t)*name);
			size = 1;
		}
		name += size;
		left -= size;
	}
	uselocale(previous);
	return text;
}

static int escape_byte(char *to, uint8_t byte)
{
	return sprintf(to, "\\x%02x", byte);
}

/* The C library counts as printable Unicode's Bidi_Control characters, which reorder a line. */
static int is_printable(wint_t c)
{
	if (c < 0x7f)
		return c >= ' ';
	return iswprint(c) && c != 0x61c && c != 0x200e && c != 0x200f &&
	       (c < 0x202a || c > 0x202e) && (c < 0x2066 || c > 0x2069);
}

char *text_printable(const char *name)
{
	return rewrite(name, is_printable, escape_byte);
}

static int is_unicode(wint_t character)
{
	return character <= 0x10ffff;
}

static int replace_byte(char *to, UNUSED uint8_t byte)
{
	return sprintf(to, "\xef\xbf\xbd");
}

char *text_utf8(const char *name)
{
	return rewrite(name, is_unicode, replace_byte);
}

char *text_hex(struct bytes bytes)
{
	char *text = xcalloc(bytes.size + 1, 2);

	for (size_t i = 0; i < bytes.size; i++)
		sprintf(text + 2 * i, "%02x", bytes.data[i]);
	return text;
}

/* Returns what follows the number, or NULL if there is none. */
static const char *leading_number(const char *text, int base, uint64_t *value)
{
	char *rest;

	errno = 0;
	*value = strtoull(text, &rest, base);
	return isdigit((unsigned char)*text) && !errno ? rest : NULL;
}

/* Not strtoull()'s base 0, in which 010 is eight. */
static int base_of(const char *text)
{
	return text[0] == '0' && (text[1] == 'x' || text[1] == 'X') ? 16 : 10;
}

bool parse_number(const char *text, uint64_t *value)
{
	const char *rest = leading_number(text, base_of(text), value);

	return rest && !*rest;
}

bool parse_size(const char *text, uint64_t *bytes)
{
	static const char units[] = "KMG";
	const char *rest = leading_number(text, base_of(text), bytes);

	if (!rest || !*rest)
		return rest;

	const char *unit = strchr(units, toupper((unsigned char)*rest));

	return unit && !rest[1] &&
	       !__builtin_mul_overflow(*bytes, KIB << 10 * (unit - units), bytes);
}

bool parse_time(const char *text, uint64_t *nanoseconds)
{
	static const struct {
		const char *name;
		uint64_t scale;
	} units[] = { { "", NS_PER_SECOND },
		      { "s", NS_PER_SECOND },
		      { "ms", 1000000 },
		      { "us", 1000 },
		      { "ns", 1 } };
	uint64_t whole;
	const char *fraction = leading_number(text, 10, &whole);

	if (!fraction)
		return false;
	fraction += *fraction == '.';

	const char *unit = fraction + strspn(fraction, "0123456789");

	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		uint64_t scale = units[i].scale, part = 0;

		if (strcmp(unit, units[i].name) != 0)
			continue;
		while (fraction < unit)
			part += (uint64_t)(*fraction++ - '0') * (scale /= 10);
		return !__builtin_mul_overflow(whole, units[i].scale, nanoseconds) &&
		       !__builtin_add_overflow(*nanoseconds, part, nanoseconds);
	}
	return false;
}
