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
	COLUMN_TIMESTAMP = 1 << 20,
	COLUMN_FUNCTION = 1 << 21,
	COLUMN_DSOFF = 1 << 22,
	COLUMN_INSNLEN = 1 << 23,
	COLUMN_CALLINDENT = 1 << 24,
	COLUMN_SRCCODE = 1 << 25,
	COLUMN_BRSTACKSYM = 1 << 26,
	COLUMN_BRSTACKOFF = 1 << 27,
	COLUMN_BRSTACKINSN = 1 << 28,
	COLUMN_IPC = 1 << 29,
	COLUMN_ALL = (1 << 30) - 1,

	COLUMNS_OF_RANGES = COLUMN_END | COLUMN_COUNT,
	COLUMNS_OF_TIME = COLUMN_TIME | COLUMN_TIMESTAMP,
	COLUMNS_OF_CODE = COLUMN_INSNLEN | COLUMN_INSN | COLUMN_DISASM,
	COLUMNS_OF_HISTORY = COLUMN_BRSTACK | COLUMN_BRSTACKSYM | COLUMN_BRSTACKOFF,
	COLUMNS_OF_LINES = COLUMN_SRCLINE | COLUMN_SRCCODE,
	COLUMNS_OF_SYMBOLS = COLUMN_SYM | COLUMN_SYMOFF | COLUMN_FUNCTION | COLUMN_CALLINDENT |
			     COLUMN_BRSTACKSYM,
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
