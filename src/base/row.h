/* Builds a line of named values: `type name=value ...` for people, or a JSON object. */
#pragma once

#include "base/output.h"

struct row {
	byte_vec text;
	bool json;
};

void row_begin(struct row *row, const char *type);

/* Ends the line, writes it, and empties the row. */
void row_write(struct row *row, struct output *out);

void row_unsigned(struct row *row, const char *name, uint64_t value);
void row_signed(struct row *row, const char *name, int64_t value);
void row_boolean(struct row *row, const char *name, bool value);

/* In JSON a string, since a double cannot hold an address. */
void row_hex(struct row *row, const char *name, uint64_t value);
void row_bytes(struct row *row, const char *name, struct bytes value);

/* A word is one of ours; a name comes from the recording, and may hold anything. */
void row_word(struct row *row, const char *name, const char *value);
void row_name(struct row *row, const char *name, const char *value);

/* These append bare text. */
void row_printf(struct row *row, const char *format, ...) PRINTF(2, 3);
void row_printable(struct row *row, int width, const char *name);

static inline void row_put(struct row *row, const char *text)
{
	vec_append(&row->text, text, strlen(text));
}

/* For what is formatted too often for printf. */
static inline void row_digits(struct row *row, uint64_t value, unsigned base, size_t width,
			      char pad)
{
	char digits[20], *end = digits + sizeof(digits), *first = end;

	do
		*--first = "0123456789abcdef"[value % base];
	while (value /= base);
	while (first > end - width)
		*--first = pad;
	vec_append(&row->text, first, (size_t)(end - first));
}
