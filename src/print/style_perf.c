/* The layout of perf script, to the blank, so that what parses its output parses ours. */
#include "print/style.h"

#include <sys/sysmacros.h>

#include "base/text.h"

#define MAX_INDENT 256 /* levels; deeper recursion would make the listing quadratic */

static void put_actor(struct formatter *fmt, const char *comm, int32_t pid, int32_t tid,
		      int32_t cpu)
{
	struct row *row = &fmt->row;

	if (fmt->columns & COLUMN_COMM) {
		autofree char *nameless = xasprintf(":%d", tid);

		/* Parsers of call chains tell a sample from a frame by its first column. */
		row_printable(row, fmt->options->itrace.chain ? 0 : 16, *comm ? comm : nameless);
		row_put(row, " ");
	}
	if (fmt->columns & COLUMN_PID && fmt->columns & COLUMN_TID)
		row_printf(row, "%7d/%-7d ", pid, tid);
	else if (fmt->columns & (COLUMN_PID | COLUMN_TID))
		row_printf(row, "%7d ", fmt->columns & COLUMN_PID ? pid : tid);
	if (fmt->columns & COLUMN_CPU)
		row_printf(row, "[%03d] ", cpu);
}

static void put_seconds(struct formatter *fmt, uint64_t time)
{
	row_digits(&fmt->row, time / NS_PER_SECOND, 10, 5, ' ');
	row_put(&fmt->row, ".");
	if (fmt->options->nanoseconds)
		row_digits(&fmt->row, time % NS_PER_SECOND, 10, 9, '0');
	else
		row_digits(&fmt->row, time % NS_PER_SECOND / 1000, 10, 6, '0');
	row_put(&fmt->row, ": ");
}

static void put_time(struct formatter *fmt, uint64_t shown, uint64_t timestamp)
{
	if (fmt->columns & COLUMN_TIME)
		put_seconds(fmt, shown);
	if (fmt->columns & COLUMN_TIMESTAMP) {
		row_digits(&fmt->row, timestamp, 10, 16, ' ');
		row_put(&fmt->row, " ");
	}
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
		row_printf(&fmt->row, "  %s%-*s ", name, 21 - (int)strlen(name),
			   flags & BRANCH_INDIRECT ? " (ind)" : "");

	/* An instruction sample's address field is for data, which this trace does not have. */
	if (kind == SAMPLE_INSTRUCTION && fmt->options->columns.named & COLUMN_ADDR)
		row_digits(&fmt->row, 0, 16, 16, ' ');
}

static void put_indent(struct formatter *fmt, const struct sample *sample, uint32_t depth)
{
	struct site site = place_site(fmt->catalog, called_place(sample));
	const struct symbol_record *symbol = format_symbol(fmt, site.names.symbol, true);
	unsigned kind = sample->flags & BRANCH_KIND;
	struct row *row = &fmt->row;
	char kind_name[BRANCH_NAME_SIZE];

	branch_name(kind, kind_name);
	if (fmt->columns & COLUMN_DSO && !(fmt->columns & COLUMN_IP))
		row_printf(row, "(%s)\t",
			   format_image_name(fmt, place_block(fmt->catalog, sample->from)->image));

	size_t start = row->text.count;

	row_printf(row, "%*s", 4 * (int)MIN(depth, MAX_INDENT), "");
	if (symbol->id)
		row_printable(row, 0, symbol->name);
	else if (site.address)
		row_digits(row, site.address, 16, 0, 0);
	else if (kind > BRANCH_CALL && kind < BRANCH_RETURN)
		row_printf(row, "[%s]", kind_name);
	row_printf(row, "%*s", 32 - (int)((row->text.count - start) % 32), "");
}

static void put_symbol(struct formatter *fmt, uint32_t id, uint64_t offset, bool with_offset)
{
	const struct symbol_record *symbol = format_symbol(fmt, id, fmt->columns & COLUMN_FUNCTION);

	row_printable(&fmt->row, 0, symbol->id ? symbol->name : "[unknown]");
	if (with_offset && symbol->id)
		row_printf(&fmt->row, "+0x%" PRIx64, offset - symbol->offset);
}

static void put_image(struct formatter *fmt, uint32_t image, uint64_t offset)
{
	if (!(fmt->columns & (COLUMN_DSO | COLUMN_DSOFF)))
		return;
	row_put(&fmt->row, " (");
	row_put(&fmt->row, format_image_name(fmt, image));
	if (fmt->columns & COLUMN_DSOFF && image)
		row_printf(&fmt->row, "+0x%" PRIx64, offset);
	row_put(&fmt->row, ")");
}

static void put_names(struct formatter *fmt, const struct site *site)
{
	if (fmt->columns & (COLUMN_SYM | COLUMN_FUNCTION)) {
		row_put(&fmt->row, " ");
		put_symbol(fmt, site->names.symbol, site->offset, fmt->columns & COLUMN_SYMOFF);
	}
	put_image(fmt, site->image, site->offset);
}

static void put_from(struct formatter *fmt, const struct site *site)
{
	if (fmt->columns & COLUMN_IP) {
		row_put(&fmt->row, " ");
		row_digits(&fmt->row, site->address, 16, 16, ' ');
	}
	/* Without `ip`, names are those of the target or the indented call. */
	if (fmt->columns & COLUMN_IP || !(fmt->columns & (COLUMN_ADDR | COLUMN_CALLINDENT)))
		put_names(fmt, site);
}

static void put_chain(struct formatter *fmt, const site_vec *chain)
{
	vec_each(site, chain) {
		row_put(&fmt->row, "\n\t");
		row_digits(&fmt->row, site->address, 16, 16, ' ');
		put_names(fmt, site);
	}
	row_put(&fmt->row, "\n");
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

static void put_branch_end(struct formatter *fmt, unsigned column, struct branch_end end)
{
	if (column == COLUMN_BRSTACKSYM) {
		put_symbol(fmt, end.symbol, end.offset, true);
	} else {
		row_put(&fmt->row, "0x");
		row_digits(&fmt->row, column == COLUMN_BRSTACK ? end.address : end.offset, 16, 0,
			   0);
	}
	put_image(fmt, end.image, end.offset);
}

/* Trace says nothing of prediction; perf calls every branch predicted. */
static void put_history(struct formatter *fmt, const struct history *history)
{
	unsigned column = 1U << __builtin_ctz(fmt->columns & COLUMNS_OF_HISTORY);

	for (size_t age = 0; age < history->ring.count; age++) {
		const struct past_branch *branch = history_at(history, age);

		row_put(&fmt->row, " ");
		put_branch_end(fmt, column, branch_source(branch));
		row_put(&fmt->row, "/");
		put_branch_end(fmt, column, branch_target(branch));
		row_put(&fmt->row, "/P/-/-/0//- ");
	}
}

static void put_bytes(struct formatter *fmt, const struct site *site)
{
	row_put(&fmt->row, "insn:");
	for (size_t i = 0; i < site->size; i++) {
		row_put(&fmt->row, " ");
		row_digits(&fmt->row, site->code[i], 16, 2, '0');
	}
}

static void put_disassembly(struct formatter *fmt, const struct site *site, uint8_t it_state)
{
	autofree char *text = disassemble(&fmt->disassembler, site, it_state);

	row_printf(&fmt->row, "\t\t%s", text);
}

static void put_recent(struct formatter *fmt, const struct past_instruction *first, size_t count)
{
	for (const struct past_instruction *past = first; count--; past++) {
		const struct site *site = &past->site;

		if (site->names.symbol &&
		    (past == first || past[-1].site.names.symbol != site->names.symbol)) {
			row_put(&fmt->row, "\n\t");
			put_symbol(fmt, site->names.symbol, site->offset, true);
			row_put(&fmt->row, ":");
		}
		row_put(&fmt->row, "\n\t");
		row_digits(&fmt->row, site->address, 16, 16, '0');
		row_put(&fmt->row, "\t");
		put_bytes(fmt, site);
		if (fmt->columns & COLUMN_DISASM)
			put_disassembly(fmt, site, past->it_state);
		row_put(&fmt->row, past->taken && count ? "\t# PRED" : "");
	}
	row_put(&fmt->row, "\n");
}

static void put_code(struct formatter *fmt, const struct site *site, uint8_t it_state)
{
	if (fmt->columns & COLUMN_INSNLEN)
		row_printf(&fmt->row, " ilen: %u", site->size);
	if (site->size && fmt->columns & COLUMN_INSN) {
		row_put(&fmt->row, " ");
		put_bytes(fmt, site);
	}
	if (site->size && fmt->columns & COLUMN_DISASM)
		put_disassembly(fmt, site, it_state);
}

static void put_ipc(struct formatter *fmt, struct ipc ipc)
{
	row_printf(&fmt->row, " \t IPC: %.2f (%" PRIu64 "/%" PRIu64 ") ",
		   (double)ipc.instructions / (double)ipc.cycles, ipc.instructions, ipc.cycles);
}

static void put_source_text(struct formatter *fmt, uint32_t number, const char *text)
{
	row_printf(&fmt->row, "\n|%-8u %s", number, text);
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

static void put_fact(struct row *row, const char *name, const char *value)
{
	if (!*value)
		return;
	row_printf(row, "# %s : ", name);
	row_printable(row, 0, value);
	row_put(row, "\n");
}

static void put_header(struct formatter *fmt, const struct recording_record *recording)
{
	row_put(&fmt->row, "# ========\n");
	put_fact(&fmt->row, "hostname", recording->hostname);
	put_fact(&fmt->row, "os release", recording->release);
	put_fact(&fmt->row, "arch", recording->arch);
	if (recording->cpus)
		row_printf(&fmt->row, "# nrcpus avail : %u\n", recording->cpus);
	row_put(&fmt->row, "# ========\n#");
}

static void put_map(struct formatter *fmt, const struct map_record *map)
{
	autofree char *build_id = text_hex(map->build_id);

	row_printf(&fmt->row, "PERF_RECORD_MMAP2 %d/%d: [%#" PRIx64 "(%#" PRIx64 ") @ %#" PRIx64,
		   map->pid, map->tid, map->start, map->size, map->offset);
	if (*build_id)
		row_printf(&fmt->row, " <%s>]: r-xp ", build_id);
	else
		row_printf(&fmt->row, " %02x:%02x %" PRIu64 " %" PRIu64 "]: r-xp ",
			   major(map->device), minor(map->device), map->inode, map->generation);
	row_printable(&fmt->row, 0, map->path);
}

static void put_sideband(struct formatter *fmt, const struct record *record)
{
	const struct fork_record *fork = &record->fork;
	struct row *row = &fmt->row;

	switch (record->type) {
	case FRAME_MAP:
		put_map(fmt, &record->map);
		break;
	case FRAME_COMM:
		row_printf(row, "PERF_RECORD_COMM%s: ", record->comm.exec ? " exec" : "");
		row_printable(row, 0, record->comm.name);
		row_printf(row, ":%d/%d", record->comm.pid, record->comm.tid);
		break;
	case FRAME_FORK:
		row_printf(row, "PERF_RECORD_FORK(%d:%d):(%d:%d)", fork->pid, fork->tid,
			   fork->parent_pid, fork->parent_tid);
		break;
	case FRAME_EXIT:
		row_printf(row, "PERF_RECORD_EXIT(%d:%d)", record->exit.pid, record->exit.tid);
		break;
	default:
		row_printf(row, "PERF_RECORD_SWITCH %s",
			   record->switch_in.kind == SWITCH_OUT ? "OUT" : "IN");
	}
}

const struct style perf_style = {
	.actor = put_actor,
	.time = put_time,
	.trace_id = put_trace_id,
	.event = put_event,
	.indent = put_indent,
	.from = put_from,
	.chain = put_chain,
	.to = put_to,
	.extent = put_extent,
	.source = put_source,
	.history = put_history,
	.recent = put_recent,
	.code = put_code,
	.ipc = put_ipc,
	.source_text = put_source_text,
	.closing = "\n",
	.gap = put_gap,
	.header = put_header,
	.sideband = put_sideband,
};
