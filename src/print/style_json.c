/* An object for each sample, with a member for each column. What is not known is null. */
#include "print/style.h"

static void put_actor(struct pen *pen, const char *comm, int32_t pid, int32_t tid, int32_t cpu)
{
	if (pen->columns & COLUMN_COMM)
		row_name(&pen->row, "comm", comm);
	if (pen->columns & COLUMN_PID)
		row_signed(&pen->row, "pid", pid);
	if (pen->columns & COLUMN_TID)
		row_signed(&pen->row, "tid", tid);
	if (pen->columns & COLUMN_CPU)
		row_signed(&pen->row, "cpu", cpu);
}

static void put_time(struct pen *pen, uint64_t time)
{
	row_unsigned(&pen->row, "time", time);
}

static void put_trace_id(struct pen *pen, uint8_t trace_id)
{
	row_hex(&pen->row, "traceid", trace_id);
}

static void put_event(struct pen *pen, enum sample_kind kind, unsigned flags)
{
	bool is_branch = kind == SAMPLE_BRANCH;
	char name[BRANCH_NAME_SIZE];

	branch_name(flags, name);
	if (pen->columns & COLUMN_PERIOD)
		row_unsigned(&pen->row, "period", is_branch ? 1 : pen->options->itrace.period);
	if (pen->columns & COLUMN_EVENT)
		row_word(&pen->row, "event", is_branch ? "branches" : "instructions");
	if (pen->columns & COLUMN_FLAGS && is_branch)
		row_word(&pen->row, "flags", name);
}

static const char *image_or_null(struct pen *pen, uint32_t image)
{
	return image ? pen_image_name(pen, image) : "null";
}

struct keys {
	const char *sym, *symoff, *dso;
};

static void put_names(struct pen *pen, const struct site *site, struct keys keys)
{
	const struct symbol_record *symbol = &pen->catalog->symbols.items[site->names.symbol];

	if (pen->columns & COLUMN_SYM && !symbol->id) {
		row_printf(&pen->row, ",\"%s\":null", keys.sym);
	} else if (pen->columns & COLUMN_SYM) {
		row_name(&pen->row, keys.sym, symbol->name);
		if (pen->columns & COLUMN_SYMOFF)
			row_hex(&pen->row, keys.symoff, site->offset - symbol->offset);
	}
	if (pen->columns & COLUMN_DSO)
		row_printf(&pen->row, ",\"%s\":%s", keys.dso, image_or_null(pen, site->image));
}

static void put_from(struct pen *pen, const struct site *site)
{
	if (pen->columns & COLUMN_IP)
		row_hex(&pen->row, "ip", site->address);
	put_names(pen, site, (struct keys){ "sym", "symoff", "dso" });
}

static void put_to(struct pen *pen, const struct site *site)
{
	row_hex(&pen->row, "addr", site->address);
	put_names(pen, site, (struct keys){ "addr_sym", "addr_symoff", "addr_dso" });
}

static void put_extent(struct pen *pen, const struct block *block)
{
	if (pen->columns & COLUMN_END)
		row_hex(&pen->row, "end", block->address + block->size);
	if (pen->columns & COLUMN_COUNT)
		row_unsigned(&pen->row, "count", block->count);
}

static void put_source(struct pen *pen, const struct site *site)
{
	const struct line_record *lines = pen->catalog->lines.items;
	autofree char *where = pen_source_line(pen, &lines[site->names.line]);

	if (site->names.line)
		row_name(&pen->row, "srcline", where);
	else
		row_put(&pen->row, ",\"srcline\":null");
	if (!pen->options->show_inlined)
		return;
	row_put(&pen->row, ",\"frames\":[");
	for (uint32_t id = site->names.line; id; id = lines[id].caller) {
		row_printf(&pen->row, "{\"line\":%u", lines[id].number);
		row_name(&pen->row, "file", lines[id].file);
		row_name(&pen->row, "function", lines[id].function);
		row_put(&pen->row, lines[id].caller ? "}," : "}");
	}
	row_put(&pen->row, "]");
}

static void put_history(struct pen *pen, const struct history *history)
{
	row_put(&pen->row, ",\"brstack\":[");
	for (size_t age = 0; age < history->ring.count; age++) {
		const struct past_branch *branch = history_at(history, age);

		row_printf(&pen->row, "%s{\"from\":\"0x%" PRIx64 "\"", age ? "," : "",
			   branch->from);
		row_hex(&pen->row, "to", branch->to);
		if (pen->columns & COLUMN_DSO)
			row_printf(&pen->row, ",\"from_dso\":%s,\"to_dso\":%s",
				   image_or_null(pen, branch->from_image),
				   image_or_null(pen, branch->to_image));
		row_put(&pen->row, "}");
	}
	row_put(&pen->row, "]");
}

static void put_code(struct pen *pen, const struct site *site, uint8_t it_state)
{
	if (site->size && pen->columns & COLUMN_INSN)
		row_bytes(&pen->row, "insn", (struct bytes){ site->code, site->size });
	if (site->size && pen->columns & COLUMN_DISASM) {
		autofree char *text = disassemble(&pen->disassembler, site, it_state);

		row_name(&pen->row, "disasm", text);
	}
}

static void put_gap(struct pen *pen, const struct sample *sample, uint64_t time)
{
	row_signed(&pen->row, "pid", sample->actor.pid);
	row_signed(&pen->row, "tid", sample->actor.tid);
	row_signed(&pen->row, "cpu", pen->catalog->sources.items[sample->actor.source].cpu);
	row_unsigned(&pen->row, "time", time);
	row_hex(&pen->row, "ip", place_site(pen->catalog, sample->from).address);
	row_word(&pen->row, "reason", gap_names[sample->flags]);
}

static void put_map(struct pen *pen, const struct map_record *map)
{
	row_hex(&pen->row, "start", map->start);
	row_hex(&pen->row, "size", map->size);
	row_hex(&pen->row, "offset", map->offset);
	row_name(&pen->row, "path", map->path);
	row_bytes(&pen->row, "build_id", map->build_id);
}

const struct style json_style = {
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
	.closing = "}\n",
	.gap = put_gap,
	.map = put_map,
};
