/* The layout of perf script, to the blank, so that what parses its output parses ours. */
#include "print/style.h"

#include "base/text.h"

static void put_actor(struct formatter *fmt, const char *comm, int32_t pid, int32_t tid,
		      int32_t cpu)
{
	struct row *row = &fmt->row;

	if (fmt->columns & COLUMN_COMM) {
		autofree char *nameless = xasprintf(":%d", tid);

		row_printable(row, 16, *comm ? comm : nameless);
		row_put(row, " ");
	}
	if (fmt->columns & COLUMN_PID && fmt->columns & COLUMN_TID)
		row_printf(row, "%7d/%-7d ", pid, tid);
	else if (fmt->columns & (COLUMN_PID | COLUMN_TID))
		row_printf(row, "%7d ", fmt->columns & COLUMN_PID ? pid : tid);
	if (fmt->columns & COLUMN_CPU)
		row_printf(row, "[%03d] ", cpu);
}

static void put_time(struct formatter *fmt, uint64_t time)
{
	row_digits(&fmt->row, time / NS_PER_SECOND, 10, 5, ' ');
	row_put(&fmt->row, ".");
	if (fmt->options->nanoseconds)
		row_digits(&fmt->row, time % NS_PER_SECOND, 10, 9, '0');
	else
		row_digits(&fmt->row, time % NS_PER_SECOND / 1000, 10, 6, '0');
	row_put(&fmt->row, ": ");
}

static void put_trace_id(struct formatter *fmt, uint8_t trace_id)
{
	row_printf(&fmt->row, "%2x ", trace_id);
}

static void put_event(struct formatter *fmt, enum sample_kind kind, unsigned flags)
{
	bool is_branch = kind == SAMPLE_BRANCH;
	char name[BRANCH_NAME_SIZE];

	branch_name(flags, name);
	if (fmt->columns & COLUMN_PERIOD)
		row_printf(&fmt->row, "%10" PRIu64 " ",
			   is_branch ? 1 : fmt->options->itrace.period);
	if (fmt->columns & COLUMN_EVENT)
		row_printf(&fmt->row, "%12s%s: ", is_branch ? "branches" : "instructions",
			   fmt->catalog->recording.user_only ? ":u" : "");
	if (fmt->columns & COLUMN_FLAGS)
		row_printf(&fmt->row, "  %-21s ", name);

	/* An instruction sample's address field is for data, which this trace does not have. */
	if (kind == SAMPLE_INSTRUCTION && fmt->options->columns.named & COLUMN_ADDR)
		row_digits(&fmt->row, 0, 16, 16, ' ');
}

static void put_names(struct formatter *fmt, const struct site *site)
{
	const struct symbol_record *symbol = &fmt->catalog->symbols.items[site->names.symbol];

	if (fmt->columns & COLUMN_SYM) {
		row_put(&fmt->row, " ");
		row_printable(&fmt->row, 0, symbol->id ? symbol->name : "[unknown]");
		if (fmt->columns & COLUMN_SYMOFF && symbol->id)
			row_printf(&fmt->row, "+0x%" PRIx64, site->offset - symbol->offset);
	}
	if (fmt->columns & COLUMN_DSO)
		row_printf(&fmt->row, " (%s)", format_image_name(fmt, site->image));
}

static void put_from(struct formatter *fmt, const struct site *site)
{
	if (fmt->columns & COLUMN_IP) {
		row_put(&fmt->row, " ");
		row_digits(&fmt->row, site->address, 16, 16, ' ');
	}
	/* With only `addr`, names are the target's. */
	if (fmt->columns & COLUMN_IP || !(fmt->columns & COLUMN_ADDR))
		put_names(fmt, site);
}

static void put_to(struct formatter *fmt, const struct site *site)
{
	row_put(&fmt->row, " => ");
	row_digits(&fmt->row, site->address, 16, 16, ' ');
	put_names(fmt, site);
}

static void put_extent(struct formatter *fmt, const struct block *block)
{
	if (fmt->columns & COLUMN_END)
		row_printf(&fmt->row, " %16" PRIx64, block->address + block->size);
	if (fmt->columns & COLUMN_COUNT)
		row_printf(&fmt->row, " %5u", block->count);
}

static void put_source(struct formatter *fmt, const struct site *site)
{
	const struct line_record *lines = fmt->catalog->lines.items;

	if (!site->image)
		return;
	for (const struct line_record *line = &lines[site->names.line];;
	     line = &lines[line->caller]) {
		autofree char *where = format_source_line(fmt, line);

		row_put(&fmt->row, "\n  ");
		row_printable(&fmt->row, 0, where);
		if (!fmt->options->show_inlined || !line->caller)
			return;
		row_put(&fmt->row, " ");
		row_printable(&fmt->row, 0, line->function);
		row_put(&fmt->row, " (inlined)");
	}
}

static void put_branch_end(struct formatter *fmt, uint64_t address, uint32_t image)
{
	row_digits(&fmt->row, address, 16, 0, 0);
	if (fmt->columns & COLUMN_DSO) {
		row_put(&fmt->row, " (");
		row_put(&fmt->row, format_image_name(fmt, image));
		row_put(&fmt->row, ")");
	}
}

/* Trace says nothing of prediction; perf calls every branch predicted. */
static void put_history(struct formatter *fmt, const struct history *history)
{
	for (size_t age = 0; age < history->ring.count; age++) {
		const struct past_branch *branch = history_at(history, age);

		row_put(&fmt->row, " 0x");
		put_branch_end(fmt, branch->from, branch->from_image);
		row_put(&fmt->row, "/0x");
		put_branch_end(fmt, branch->to, branch->to_image);
		row_put(&fmt->row, "/P/-/-/0//- ");
	}
}

static void put_code(struct formatter *fmt, const struct site *site, uint8_t it_state)
{
	if (!site->size)
		return;
	if (fmt->columns & COLUMN_INSN) {
		row_put(&fmt->row, " insn:");
		for (size_t i = 0; i < site->size; i++)
			row_printf(&fmt->row, " %02x", site->code[i]);
	}
	if (fmt->columns & COLUMN_DISASM) {
		autofree char *text = disassemble(&fmt->disassembler, site, it_state);

		row_printf(&fmt->row, "\t\t%s", text);
	}
}

static void put_gap(struct formatter *fmt, const struct sample *sample, uint64_t time)
{
	row_printf(&fmt->row,
		   " instruction trace error type 1 time %" PRIu64 ".%09" PRIu64
		   " cpu %d pid %d tid %d ip %#" PRIx64 " code %u: %s",
		   time / NS_PER_SECOND, time % NS_PER_SECOND,
		   fmt->catalog->sources.items[sample->actor.source].cpu, sample->actor.pid,
		   sample->actor.tid, place_site(fmt->catalog, sample->from).address, sample->flags,
		   gap_names[sample->flags]);
}

static void put_map(struct formatter *fmt, const struct map_record *map)
{
	autofree char *build_id = text_hex(map->build_id);

	row_printf(&fmt->row, "PERF_RECORD_MMAP2 %d/%d: [%#" PRIx64 "(%#" PRIx64 ") @ %#" PRIx64,
		   map->pid, map->tid, map->start, map->size, map->offset);
	if (*build_id)
		row_printf(&fmt->row, " <%s>]: r-xp ", build_id);
	else
		row_put(&fmt->row, " 00:00 0 0]: r-xp ");
	row_printable(&fmt->row, 0, map->path);
}

const struct style perf_style = {
	.actor = put_actor,
	.time = put_time,
	.trace_id = put_trace_id,
	.event = put_event,
	.from = put_from,
	.to = put_to,
	.extent = put_extent,
	.source = put_source,
	.history = put_history,
	.code = put_code,
	.closing = "\n",
	.gap = put_gap,
	.map = put_map,
};
