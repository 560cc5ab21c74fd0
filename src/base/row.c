#include "base/row.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/json.h"
#include "base/text.h"

void row_printf(struct row *row, const char *format, ...)
{
	for (size_t room = 128;;) {
		char *to = (char *)vec_reserve(&row->text, room);
		va_list arguments;

		va_start(arguments, format);
		int length = vsnprintf(to, room, format, arguments);
		va_end(arguments);
		if (length < 0 || (size_t)length < room) {
			row->text.count += (size_t)MAX(length, 0);
			return;
		}
		room = (size_t)length + 1;
	}
}

void row_printable(struct row *row, int width, const char *name)
{
	autofree char *text = text_printable(name);

	row_printf(row, "%*s", width, text);
}

void row_begin(struct row *row, const char *type)
{
	row_printf(row, row->json ? "{\"type\":\"%s\"" : "%s", type);
}

void row_write(struct row *row, struct output *out)
{
	row_put(row, row->json ? "}\n" : "\n");
	output_write(out, row->text.items, row->text.count);
	row->text.count = 0;
}

static void put_key(struct row *row, const char *name)
{
	row_put(row, row->json ? ",\"" : " ");
	row_put(row, name);
	row_put(row, row->json ? "\":" : "=");
}

void row_unsigned(struct row *row, const char *name, uint64_t value)
{
	put_key(row, name);
	row_digits(row, value, 10, 0, 0);
}

void row_signed(struct row *row, const char *name, int64_t value)
{
	put_key(row, name);
	row_printf(row, "%" PRId64, value);
}

void row_boolean(struct row *row, const char *name, bool value)
{
	put_key(row, name);
	row_put(row, value ? "true" : "false");
}

void row_hex(struct row *row, const char *name, uint64_t value)
{
	put_key(row, name);
	row_put(row, row->json ? "\"0x" : "0x");
	row_digits(row, value, 16, 0, 0);
	row_put(row, row->json ? "\"" : "");
}

void row_bytes(struct row *row, const char *name, struct bytes value)
{
	autofree char *text = text_hex(value);

	row_word(row, name, text);
}

void row_word(struct row *row, const char *name, const char *value)
{
	put_key(row, name);
	row_printf(row, row->json ? "\"%s\"" : "%s", value);
}

void row_name(struct row *row, const char *name, const char *value)
{
	autofree char *text = row->json ? json_quoted(value) : text_printable(value);

	put_key(row, name);
	row_printf(row, row->json ? "%s" : "\"%s\"", text);
}
