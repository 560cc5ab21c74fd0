/* DWARF's encodings, for the tables that we read without libdw. */
#pragma once

#include "base/cursor.h"

static inline uint64_t cursor_leb128(struct cursor *cursor, bool is_signed)
{
	uint64_t value = 0;
	unsigned shift = 0;
	uint8_t byte;

	do {
		byte = cursor_u8(cursor);
		if (shift < 64)
			value |= (uint64_t)(byte & 0x7f) << shift;
		shift = MIN(shift + 7, 64);
	} while (byte & 0x80);
	return is_signed && byte & 0x40 && shift < 64 ? value | UINT64_MAX << shift : value;
}

/* The next `size` bytes, as a cursor of their own; an empty one if there are too few. */
static inline struct cursor cursor_part(struct cursor *cursor, uint64_t size)
{
	const void *part = cursor_take(cursor, size);

	return part ? cursor_over(part, size) : cursor_over(cursor->at, 0);
}

/* An entry that begins with its length. Sets `offset_size` to 8 in 64-bit DWARF, or else to 4. */
static inline struct cursor cursor_dwarf_entry(struct cursor *cursor, size_t *offset_size)
{
	uint64_t length = cursor_u32(cursor);

	*offset_size = length == UINT32_MAX ? 8 : 4;
	return cursor_part(cursor, length == UINT32_MAX ? cursor_u64(cursor) : length);
}
