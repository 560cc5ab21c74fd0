/* What every file needs: integers, search, scope-based cleanup, allocation and unaligned loads. */
#pragma once

#include <inttypes.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "streams are read in place");

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define NS_PER_SECOND UINT64_C(1000000000)

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define UNUSED __attribute__((unused))
#define MUST_USE __attribute__((warn_unused_result))
#define PRINTF(string, first) __attribute__((format(printf, string, first)))

/* These evaluate an argument twice. */
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#define SWAP(a, b)                                                                                 \
	do {                                                                                       \
		__auto_type swapped = (a);                                                         \
		(a) = (b);                                                                         \
		(b) = swapped;                                                                     \
	} while (0)

/*
 * Binary search. `condition`, an expression of `index`, holds for the first items of `count` and
 * for none after them. The result is the number of those: the index of the first where it fails.
 *
 *	size_t begun = PARTITION_POINT(i, maps.count, maps.items[i].start <= address);
 */
#define PARTITION_POINT(index, count, condition)                                                   \
	({                                                                                         \
		size_t search_low = 0, search_high = (count);                                      \
		while (search_low < search_high) {                                                 \
			size_t(index) = (search_low + search_high) / 2;                            \
			if (condition)                                                             \
				search_low = (index) + 1;                                          \
			else                                                                       \
				search_high = (index);                                             \
		}                                                                                  \
		search_low;                                                                        \
	})

#define CLEANUP(function) __attribute__((cleanup(function)))
#define autofree CLEANUP(free_pointer)
#define autoclose CLEANUP(close_descriptor)

static inline void free_pointer(void *variable)
{
	free(*(void **)variable);
}

void close_descriptor(const int *fd);

/* Borrowed bytes. */
struct bytes {
	const uint8_t *data;
	size_t size;
};

/* The program defines this (cmd/process.c), and so does the library, which returns an error. */
_Noreturn void out_of_memory(void);

/* These never return a failure: they call out_of_memory(). */
void *must_have(void *allocation) __attribute__((returns_nonnull));
void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xrealloc(void *old, size_t count, size_t size) __attribute__((returns_nonnull));
void *xmemdup(const void *data, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xasprintf(const char *format, ...) PRINTF(1, 2) __attribute__((returns_nonnull));
char *xvasprintf(const char *format, va_list arguments) PRINTF(1, 0)
	__attribute__((returns_nonnull));

/* xasprintf() of the calling function's variable arguments, which follow `format`. */
#define FORMAT_ARGUMENTS(format)                                                                   \
	({                                                                                         \
		va_list arguments;                                                                 \
		va_start(arguments, format);                                                       \
		char *formatted = xvasprintf(format, arguments);                                   \
		va_end(arguments);                                                                 \
		formatted;                                                                         \
	})

static inline uint16_t load16(const void *from)
{
	uint16_t value;

	memcpy(&value, from, sizeof(value));
	return value;
}

static inline uint32_t load32(const void *from)
{
	uint32_t value;

	memcpy(&value, from, sizeof(value));
	return value;
}

static inline uint64_t load64(const void *from)
{
	uint64_t value;

	memcpy(&value, from, sizeof(value));
	return value;
}

static inline uint64_t add_saturating(uint64_t a, uint64_t b)
{
	return a + b < a ? UINT64_MAX : a + b;
}

static inline uint64_t subtract_saturating(uint64_t a, uint64_t b)
{
	return a > b ? a - b : 0;
}

static inline bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}
