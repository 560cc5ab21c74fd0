/*
 * Reads little-endian fields from a buffer. Reading past the end gives zeros and sets `overrun`, so
 * a parser reads a whole record and then checks once.
 */
#pragma once

#include "base/util.h"

struct cursor {
	const uint8_t *at;
	size_t left;
	bool overrun;
};

static inline struct cursor cursor_over(const void *data, size_t size)
{
	return (struct cursor){ .at = data, .left = size };
}

/* The next `size` bytes, or NULL. */
static inline const void *cursor_take(struct cursor *cursor, uint64_t size)
{
	const uint8_t *taken = cursor->at;

	if (unlikely(size > cursor->left)) {
		cursor->overrun = true;
		cursor->left = 0;
		return NULL;
	}
	cursor->at += size;
	cursor->left -= size;
	return taken;
}

static inline uint64_t cursor_integer(struct cursor *cursor, size_t size)
{
	const void *field = cursor_take(cursor, size);
	uint64_t value = 0;

	if (field)
		memcpy(&value, field, size);
	return value;
}

static inline uint8_t cursor_u8(struct cursor *cursor)
{
	return (uint8_t)cursor_integer(cursor, 1);
}

static inline uint16_t cursor_u16(struct cursor *cursor)
{
	return (uint16_t)cursor_integer(cursor, 2);
}

static inline uint32_t cursor_u32(struct cursor *cursor)
{
	return (uint32_t)cursor_integer(cursor, 4);
}

static inline uint64_t cursor_u64(struct cursor *cursor)
{
	return cursor_integer(cursor, 8);
}

/* Text up to a NUL, which is consumed too; "" on an overrun. */
static inline const char *cursor_string(struct cursor *cursor)
{
	size_t length = cursor->left ? strnlen((const char *)cursor->at, cursor->left) : 0;
	const char *text = cursor_take(cursor, length + 1);

	return text ? text : "";
}

static inline struct cursor cursor_in(struct bytes bytes)
{
	return cursor_over(bytes.data, bytes.size);
}

static inline struct bytes cursor_rest(const struct cursor *cursor)
{
	return (struct bytes){ cursor->at, cursor->left };
}
