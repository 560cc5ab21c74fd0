/* How a listing formats the parts of a line. The listing decides which parts, and caches them. */
#pragma once

#include "base/row.h"
#include "flow/disasm.h"
#include "flow/sample.h"
#include "print/columns.h"
#include "print/tracker.h"

/* What the times of a listing count from. */
enum time_origin {
	TIME_ABSOLUTE,
	TIME_FROM_FIRST,
	TIME_FROM_PREVIOUS,
};

struct listing_options {
	struct itrace itrace;
	struct columns columns;
	bool ranges, json;
	enum time_origin time_origin;
	bool nanoseconds, show_inlined, full_source_path;
	bool show_header, show_maps, show_tasks, show_switches;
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
	void (*time)(struct formatter *fmt, uint64_t shown, uint64_t timestamp);
	void (*trace_id)(struct formatter *fmt, uint8_t trace_id);
	void (*event)(struct formatter *fmt, enum sample_kind kind, unsigned flags);
	void (*indent)(struct formatter *fmt, const struct sample *sample, uint32_t depth);
	void (*from)(struct formatter *fmt, const struct site *site);
	void (*chain)(struct formatter *fmt, const site_vec *chain); /* in place of `from` */
	void (*to)(struct formatter *fmt, const struct site *site);
	void (*extent)(struct formatter *fmt, const struct block *block);
	void (*source)(struct formatter *fmt, const struct site *site);
	void (*history)(struct formatter *fmt, const struct history *history);
	void (*recent)(struct formatter *fmt, const struct past_instruction *first, size_t count);
	void (*code)(struct formatter *fmt, const struct site *site, uint8_t it_state);
	void (*ipc)(struct formatter *fmt, struct ipc ipc);
	void (*source_text)(struct formatter *fmt, uint32_t number, const char *text);
	const char *closing;

	/* These two write all between the type, which only JSON has, and the closing. */
	void (*gap)(struct formatter *fmt, const struct sample *sample, uint64_t time);
	void (*header)(struct formatter *fmt, const struct recording_record *recording);

	/* A MAP, COMM, FORK, EXIT or SWITCH record, after the actor and the time. */
	void (*sideband)(struct formatter *fmt, const struct record *record);
};

extern const struct style perf_style, json_style;

/* Only JSON names the type. */
void format_begin_line(struct formatter *fmt, const char *type);

/* Printable, or quoted for JSON. */
const char *format_image_name(struct formatter *fmt, uint32_t image);

/* A symbol; or that of ID 0 for one that only has a made-up name, unless `made_up` allows it. */
const struct symbol_record *format_symbol(const struct formatter *fmt, uint32_t id, bool made_up);

/* The end of a branch that names a call or a return; nowhere for a jump. */
struct place called_place(const struct sample *sample);

/* FILE:LINE, which the caller frees. */
char *format_source_line(const struct formatter *fmt, const struct line_record *line);
void formatter_free(struct formatter *fmt);

/* One end of a past branch. */
struct branch_end {
	uint64_t address, offset;
	uint32_t image, symbol;
};

static inline struct branch_end branch_source(const struct past_branch *branch)
{
	return (struct branch_end){ branch->from, branch->from_offset, branch->from_image,
				    branch->from_symbol };
}

static inline struct branch_end branch_target(const struct past_branch *branch)
{
	return (struct branch_end){ branch->to, branch->to_offset, branch->to_image,
				    branch->to_symbol };
}

/* As perf names them: "call", "tr strt", "tr end  syscall". */
#define BRANCH_NAME_SIZE 32
void branch_name(unsigned flags, char name[BRANCH_NAME_SIZE]);
