/* How a listing formats the parts of a line. The listing decides which parts, and caches them. */
#pragma once

#include "base/row.h"
#include "flow/disasm.h"
#include "flow/sample.h"
#include "print/columns.h"

struct listing_options {
	struct itrace itrace;
	struct columns columns;
	bool ranges, json;
	bool nanoseconds, show_maps, show_inlined, full_source_path;
};

/* The row that a style appends to, and what it needs to know. The catalog is borrowed. */
struct formatter {
	struct row row;
	const struct listing_options *options;
	const struct catalog *catalog;
	unsigned columns;
	VEC(char *) image_names; /* as the style shows them; use format_image_name() */
	struct disassembler disassembler;
};

/* The parts, in their order on a line. Each appends to the formatter's row. */
struct style {
	void (*actor)(struct formatter *fmt, const char *comm, int32_t pid, int32_t tid,
		      int32_t cpu);
	void (*time)(struct formatter *fmt, uint64_t time);
	void (*trace_id)(struct formatter *fmt, uint8_t trace_id);
	void (*event)(struct formatter *fmt, enum sample_kind kind, unsigned flags);
	void (*from)(struct formatter *fmt, const struct site *site);
	void (*to)(struct formatter *fmt, const struct site *site);
	void (*extent)(struct formatter *fmt, const struct block *block);
	void (*source)(struct formatter *fmt, const struct site *site);
	void (*history)(struct formatter *fmt, const struct history *history);
	void (*code)(struct formatter *fmt, const struct site *site, uint8_t it_state);
	const char *closing;

	/* All between the type, which only JSON has, and the closing. */
	void (*gap)(struct formatter *fmt, const struct sample *sample, uint64_t time);

	/* What follows the actor and the time. */
	void (*map)(struct formatter *fmt, const struct map_record *map);
};

extern const struct style perf_style, json_style;

/* Only JSON names the type. */
void format_begin_line(struct formatter *fmt, const char *type);

/* Printable, or quoted for JSON. */
const char *format_image_name(struct formatter *fmt, uint32_t image);

/* FILE:LINE, which the caller frees. */
char *format_source_line(const struct formatter *fmt, const struct line_record *line);
void formatter_free(struct formatter *fmt);

/* As perf names them: "call", "tr strt", "tr end  syscall". */
#define BRANCH_NAME_SIZE 32
void branch_name(unsigned flags, char name[BRANCH_NAME_SIZE]);
