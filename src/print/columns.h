/* perf script's -F option: what a listing shows of each sample. */
#pragma once

#include "base/error.h"

/* In the order of their names in columns.c. */
enum {
	COLUMN_COMM = 1 << 0,
	COLUMN_PID = 1 << 1,
	COLUMN_TID = 1 << 2,
	COLUMN_CPU = 1 << 3,
	COLUMN_TIME = 1 << 4,
	COLUMN_TRACEID = 1 << 5,
	COLUMN_PERIOD = 1 << 6,
	COLUMN_EVENT = 1 << 7,
	COLUMN_FLAGS = 1 << 8,
	COLUMN_IP = 1 << 9,
	COLUMN_SYM = 1 << 10,
	COLUMN_SYMOFF = 1 << 11,
	COLUMN_DSO = 1 << 12,
	COLUMN_ADDR = 1 << 13,
	COLUMN_END = 1 << 14,
	COLUMN_COUNT = 1 << 15,
	COLUMN_SRCLINE = 1 << 16,
	COLUMN_BRSTACK = 1 << 17,
	COLUMN_INSN = 1 << 18,
	COLUMN_DISASM = 1 << 19,
};

/* What the user said. Zeroed, it leaves the defaults as they are. */
struct columns {
	unsigned named, removed;
	bool replaces_defaults;
};

/* Takes in one more -F. */
struct error *columns_parse(const char *text, struct columns *columns);

/* The name of the first of a set of columns. */
const char *column_name(unsigned set);

static inline unsigned columns_apply(const struct columns *columns, unsigned defaults)
{
	return ((columns->replaces_defaults ? 0 : defaults) | columns->named) & ~columns->removed;
}
