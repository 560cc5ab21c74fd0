/* Names from a recording are arbitrary bytes. These return them as text; the caller frees it. */
#pragma once

#include "base/util.h"

/* Safe on a terminal and on one line: what is not printable UTF-8, or reorders text, is \xNN. */
char *text_printable(const char *name);

/* Well-formed UTF-8, as JSON needs: each stray byte becomes U+FFFD. */
char *text_utf8(const char *name);

char *text_hex(struct bytes bytes);

/* A whole non-negative number in decimal, or after 0x in hexadecimal. */
bool parse_number(const char *text, uint64_t *value);

/* The same, with an optional K, M or G for powers of 1024. */
bool parse_size(const char *text, uint64_t *bytes);

/* Decimal seconds, exactly to the nanosecond; or a number with a unit: s, ms, us or ns. */
bool parse_time(const char *text, uint64_t *nanoseconds);
