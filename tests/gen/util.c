#include "util.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

unsigned die_line;

/* Both programs keep most of what they allocate until they exit. */
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
	return "detect_leaks=0";
}

void die(const char *format, ...)
{
	va_list arguments;

	fprintf(stderr, "%s: ", program_invocation_short_name);
	if (die_line)
		fprintf(stderr, "line %u: ", die_line);
	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fputc('\n', stderr);
	exit(1);
}

static void *checked(void *memory)
{
	if (!memory)
		die("out of memory");
	return memory;
}

void *allocate(size_t count, size_t size)
{
	return checked(calloc(count ? count : 1, size));
}

char *copy_string(const char *text)
{
	return checked(strdup(text));
}

bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

FILE *create_file(const char *name, const char *suffix)
{
	char *path;

	if (asprintf(&path, "%s%s", name, suffix) < 0)
		die("out of memory");
	FILE *file = fopen(path, "we");
	if (!file)
		die("%s: %m", path);
	free(path);
	return file;
}

void close_file(FILE *file)
{
	if (ferror(file) || fclose(file) != 0)
		die("cannot write: %m");
}

void *list_grow(void *items, size_t count, size_t *capacity, size_t item_size)
{
	if (count == *capacity) {
		*capacity = 2 * count + 4;
		items = checked(reallocarray(items, *capacity, item_size));
	}
	memset((char *)items + count * item_size, 0, item_size);
	return items;
}

static uint8_t *extend(struct bytes *out, size_t size)
{
	if (!out->data || size > out->capacity - out->size) {
		out->capacity = 2 * out->size + size + 64;
		out->data = checked(realloc(out->data, out->capacity));
	}
	out->size += size;
	return out->data + out->size - size;
}

void put_bytes(struct bytes *out, const void *data, size_t size)
{
	if (size)
		memcpy(extend(out, size), data, size);
}

void put_fill(struct bytes *out, uint8_t byte, size_t count)
{
	memset(extend(out, count), byte, count);
}

void put_number(struct bytes *out, uint64_t value, size_t size)
{
	uint8_t *to = extend(out, size);

	for (size_t i = 0; i < size; i++, value >>= 8)
		to[i] = (uint8_t)value;
}

void put_u8(struct bytes *out, uint8_t value)
{
	*extend(out, 1) = value;
}

void put_u16(struct bytes *out, uint16_t value)
{
	put_number(out, value, 2);
}

void put_u32(struct bytes *out, uint32_t value)
{
	put_number(out, value, 4);
}

void put_u64(struct bytes *out, uint64_t value)
{
	put_number(out, value, 8);
}

void put_string(struct bytes *out, const char *text, size_t alignment)
{
	size_t size = strlen(text) + 1;

	put_bytes(out, text, size);
	put_fill(out, 0, padding_to(size, alignment));
}

void put_hex(struct bytes *out, const char *digits)
{
	for (const char *at = digits; *at; at += 2) {
		if (!isxdigit((uint8_t)at[0]) || !isxdigit((uint8_t)at[1]))
			die("'%s' is not pairs of hex digits", digits);
		put_u8(out, strtoul((char[]){ at[0], at[1], 0 }, NULL, 16));
	}
}

size_t padding_to(size_t size, size_t alignment)
{
	return (alignment - size % alignment) % alignment;
}

/* SplitMix64. */
uint64_t random_below(uint64_t *state, uint64_t bound)
{
	uint64_t mixed = *state += 0x9e3779b97f4a7c15;

	mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
	mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
	return (mixed ^ mixed >> 31) % bound;
}

uint64_t random_around(uint64_t *state, uint64_t mean)
{
	return mean / 2 + 1 + random_below(state, mean);
}
