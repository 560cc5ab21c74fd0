/* How a listing words the parts of a line. The listing decides which parts, and caches them. */
#pragma once

#include "flow/sample.h"
#include "print/columns.h"
#include "print/disasm.h"
#include "print/row.h"

struct listing_options {
	struct itrace itrace;
	struct columns columns;
	bool ranges, json;
	bool nanoseconds, show_maps, show_inlined, full_source_path;
};

/* What a style writes to, and with. */
struct pen {
	struct row row;
	const struct listing_options *options;
	const struct catalog *catalog;
	unsigned columns;
	VEC(char *) image_names; /* as the style shows them; use pen_image_name() */
	struct disassembler disassembler;
};

/* The parts, in their order on a line. Each appends to the pen's row. */
struct style {
	void (*actor)(struct pen *pen, const char *comm, int32_t pid, int32_t tid, int32_t cpu);
	void (*time)(struct pen *pen, uint64_t time);
	void (*trace_id)(struct pen *pen, uint8_t trace_id);
	void (*event)(struct pen *pen, enum sample_kind kind, unsigned flags);
	void (*from)(struct pen *pen, const struct site *site);
	void (*to)(struct pen *pen, const struct site *site);
	void (*extent)(struct pen *pen, const struct block *block);
	void (*source)(struct pen *pen, const struct site *site);
	void (*history)(struct pen *pen, const struct history *history);
	void (*code)(struct pen *pen, const struct site *site, uint8_t it_state);
	const char *closing;

	/* All between the type, which only JSON has, and the closing. */
	void (*gap)(struct pen *pen, const struct sample *sample, uint64_t time);

	/* What follows the actor and the time. */
	void (*map)(struct pen *pen, const struct map_record *map);
};

extern const struct style perf_style, json_style;

/* Only JSON names the type. */
void pen_begin_line(struct pen *pen, const char *type);

/* Printable, or quoted for JSON. */
const char *pen_image_name(struct pen *pen, uint32_t image);

/* FILE:LINE, which the caller frees. */
char *pen_source_line(const struct pen *pen, const struct line_record *line);
void pen_free(struct pen *pen);

/* As perf names them: "call", "tr strt", "tr end  syscall". */
#define BRANCH_NAME_SIZE 32
void branch_name(unsigned flags, char name[BRANCH_NAME_SIZE]);
