/* The layout of perf script, to the blank, so that what parses its output parses ours. */
#include "print/style.h"

#include "base/text.h"

static void put_actor(struct pen *pen, const char *comm, int32_t pid, int32_t tid, int32_t cpu)
{
	struct row *row = &pen->row;

	if (pen->columns & COLUMN_COMM) {
		autofree char *nameless = xasprintf(":%d", tid);

		row_printable(row, 16, *comm ? comm : nameless);
		row_put(row, " ");
	}
	if (pen->columns & COLUMN_PID && pen->columns & COLUMN_TID)
		row_printf(row, "%7d/%-7d ", pid, tid);
	else if (pen->columns & (COLUMN_PID | COLUMN_TID))
		row_printf(row, "%7d ", pen->columns & COLUMN_PID ? pid : tid);
	if (pen->columns & COLUMN_CPU)
		row_printf(row, "[%03d] ", cpu);
}

static void put_time(struct pen *pen, uint64_t time)
{
	row_digits(&pen->row, time / NS_PER_SECOND, 10, 5, ' ');
	row_put(&pen->row, ".");
	if (pen->options->nanoseconds)
		row_digits(&pen->row, time % NS_PER_SECOND, 10, 9, '0');
	else
		row_digits(&pen->row, time % NS_PER_SECOND / 1000, 10, 6, '0');
	row_put(&pen->row, ": ");
}

static void put_trace_id(struct pen *pen, uint8_t trace_id)
{
	row_printf(&pen->row, "%2x ", trace_id);
}

static void put_event(struct pen *pen, enum sample_kind kind, unsigned flags)
{
	bool is_branch = kind == SAMPLE_BRANCH;
	char name[BRANCH_NAME_SIZE];

	branch_name(flags, name);
	if (pen->columns & COLUMN_PERIOD)
		row_printf(&pen->row, "%10" PRIu64 " ",
			   is_branch ? 1 : pen->options->itrace.period);
	if (pen->columns & COLUMN_EVENT)
		row_printf(&pen->row, "%12s%s: ", is_branch ? "branches" : "instructions",
			   pen->catalog->recording.user_only ? ":u" : "");
	if (pen->columns & COLUMN_FLAGS)
		row_printf(&pen->row, "  %-21s ", name);

	/* An instruction sample's address field is for data, which this trace does not have. */
	if (kind == SAMPLE_INSTRUCTION && pen->options->columns.named & COLUMN_ADDR)
		row_digits(&pen->row, 0, 16, 16, ' ');
}

static void put_names(struct pen *pen, const struct site *site)
{
	const struct symbol_record *symbol = &pen->catalog->symbols.items[site->names.symbol];

	if (pen->columns & COLUMN_SYM) {
		row_put(&pen->row, " ");
		row_printable(&pen->row, 0, symbol->id ? symbol->name : "[unknown]");
		if (pen->columns & COLUMN_SYMOFF && symbol->id)
			row_printf(&pen->row, "+0x%" PRIx64, site->offset - symbol->offset);
	}
	if (pen->columns & COLUMN_DSO)
		row_printf(&pen->row, " (%s)", pen_image_name(pen, site->image));
}

static void put_from(struct pen *pen, const struct site *site)
{
	if (pen->columns & COLUMN_IP) {
		row_put(&pen->row, " ");
		row_digits(&pen->row, site->address, 16, 16, ' ');
	}
	/* With only `addr`, names are the target's. */
	if (pen->columns & COLUMN_IP || !(pen->columns & COLUMN_ADDR))
		put_names(pen, site);
}

static void put_to(struct pen *pen, const struct site *site)
{
	row_put(&pen->row, " => ");
	row_digits(&pen->row, site->address, 16, 16, ' ');
	put_names(pen, site);
}

static void put_extent(struct pen *pen, const struct block *block)
{
	if (pen->columns & COLUMN_END)
		row_printf(&pen->row, " %16" PRIx64, block->address + block->size);
	if (pen->columns & COLUMN_COUNT)
		row_printf(&pen->row, " %5u", block->count);
}

static void put_source(struct pen *pen, const struct site *site)
{
	const struct line_record *lines = pen->catalog->lines.items;

	if (!site->image)
		return;
	for (const struct line_record *line = &lines[site->names.line];;
	     line = &lines[line->caller]) {
		autofree char *where = pen_source_line(pen, line);

		row_put(&pen->row, "\n  ");
		row_printable(&pen->row, 0, where);
		if (!pen->options->show_inlined || !line->caller)
			return;
		row_put(&pen->row, " ");
		row_printable(&pen->row, 0, line->function);
		row_put(&pen->row, " (inlined)");
	}
}

static void put_branch_end(struct pen *pen, uint64_t address, uint32_t image)
{
	row_digits(&pen->row, address, 16, 0, 0);
	if (pen->columns & COLUMN_DSO) {
		row_put(&pen->row, " (");
		row_put(&pen->row, pen_image_name(pen, image));
		row_put(&pen->row, ")");
	}
}

/* Trace says nothing of prediction; perf calls every branch predicted. */
static void put_history(struct pen *pen, const struct history *history)
{
	for (size_t age = 0; age < history->ring.count; age++) {
		const struct past_branch *branch = history_at(history, age);

		row_put(&pen->row, " 0x");
		put_branch_end(pen, branch->from, branch->from_image);
		row_put(&pen->row, "/0x");
		put_branch_end(pen, branch->to, branch->to_image);
		row_put(&pen->row, "/P/-/-/0//- ");
	}
}

static void put_code(struct pen *pen, const struct site *site, uint8_t it_state)
{
	if (!site->size)
		return;
	if (pen->columns & COLUMN_INSN) {
		row_put(&pen->row, " insn:");
		for (size_t i = 0; i < site->size; i++)
			row_printf(&pen->row, " %02x", site->code[i]);
	}
	if (pen->columns & COLUMN_DISASM) {
		autofree char *text = disassemble(&pen->disassembler, site, it_state);

		row_printf(&pen->row, "\t\t%s", text);
	}
}

static void put_gap(struct pen *pen, const struct sample *sample, uint64_t time)
{
	row_printf(&pen->row,
		   " instruction trace error type 1 time %" PRIu64 ".%09" PRIu64
		   " cpu %d pid %d tid %d ip %#" PRIx64 " code %u: %s",
		   time / NS_PER_SECOND, time % NS_PER_SECOND,
		   pen->catalog->sources.items[sample->actor.source].cpu, sample->actor.pid,
		   sample->actor.tid, place_site(pen->catalog, sample->from).address, sample->flags,
		   gap_names[sample->flags]);
}

static void put_map(struct pen *pen, const struct map_record *map)
{
	autofree char *build_id = text_hex(map->build_id);

	row_printf(&pen->row, "PERF_RECORD_MMAP2 %d/%d: [%#" PRIx64 "(%#" PRIx64 ") @ %#" PRIx64,
		   map->pid, map->tid, map->start, map->size, map->offset);
	if (*build_id)
		row_printf(&pen->row, " <%s>]: r-xp ", build_id);
	else
		row_put(&pen->row, " 00:00 0 0]: r-xp ");
	row_printable(&pen->row, 0, map->path);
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
