/*
 * The jit-PID.dump in which a JIT compiler logs the code that it makes, with names and lines:
 * tools/perf/Documentation/jitdump-specification.txt in Linux. Places in it are file offsets. It is
 * read as far as needed, and may grow meanwhile.
 */
#pragma once

#include "image/elf/lines.h"

/* From `time` on, the code at an offset in the file lay at an address. */
struct jit_event {
	uint64_t time, address;
	uint64_t offset, size;
};

struct jit_function {
	uint64_t offset, size;	       /* of its code */
	uint64_t record, debug_record; /* the offsets of these; 0 if there is none */
};

/* Set `file`, which must stay open, and zero the rest. */
struct jitdump {
	const struct binary *file;

	/* From the header, once an event has been read. */
	uint64_t created;
	bool counts_ticks; /* times are the architecture's counter, and not CLOCK_MONOTONIC */
	VEC(struct jit_function) functions; /* so far, by offset */

	/* private */
	uint64_t next_record, line_bias, window_offset;
	byte_vec window;
	struct table by_index, debug_records;
	struct names names;
	line_row_vec rows; /* of the function at the offset `rows_of` */
	uint64_t rows_of;
};

void jitdump_free(struct jitdump *dump);

/* Whether a map's path is that of a jitdump, and whether a file begins as one for Arm does. */
bool path_is_jitdump(const char *path);
bool binary_is_jitdump(const struct binary *file);

/* False at the end of the whole records; a later call may find more. */
bool jitdump_next(struct jitdump *dump, struct jit_event *event);

/* The function whose code holds the offset, until the next call; or NULL. */
const struct jit_function *jitdump_function_at(struct jitdump *dump, uint64_t offset);

/* These strings last as long as the dump. */
const char *jitdump_name(struct jitdump *dump, const struct jit_function *function);
void jitdump_add_rows(struct jitdump *dump, const struct jit_function *function,
		      line_row_vec *rows);

/* Appends the line at an offset, if there is one, and lowers `until` to where it may change. */
void jitdump_lines_at(struct jitdump *dump, uint64_t offset, source_line_vec *lines,
		      uint64_t *until);
