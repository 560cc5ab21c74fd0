/* An object for each sample, with a member for each column. What is not known is null. */
#include "print/style.h"

static void put_actor(struct formatter *fmt, const char *comm, int32_t pid, int32_t tid,
		      int32_t cpu)
{
	if (fmt->columns & COLUMN_COMM)
		row_name(&fmt->row, "comm", comm);
	if (fmt->columns & COLUMN_PID)
		row_signed(&fmt->row, "pid", pid);
	if (fmt->columns & COLUMN_TID)
		row_signed(&fmt->row, "tid", tid);
	if (fmt->columns & COLUMN_CPU)
		row_signed(&fmt->row, "cpu", cpu);
}

static void put_time(struct formatter *fmt, uint64_t time)
{
	row_unsigned(&fmt->row, "time", time);
}

static void put_trace_id(struct formatter *fmt, uint8_t trace_id)
{
	row_hex(&fmt->row, "traceid", trace_id);
}

static void put_event(struct formatter *fmt, enum sample_kind kind, unsigned flags)
{
	bool is_branch = kind == SAMPLE_BRANCH;
	char name[BRANCH_NAME_SIZE];

	branch_name(flags, name);
	if (fmt->columns & COLUMN_PERIOD)
		row_unsigned(&fmt->row, "period", is_branch ? 1 : fmt->options->itrace.period);
	if (fmt->columns & COLUMN_EVENT)
		row_word(&fmt->row, "event", is_branch ? "branches" : "instructions");
	if (fmt->columns & COLUMN_FLAGS && is_branch)
		row_word(&fmt->row, "flags", name);
}

static const char *image_or_null(struct formatter *fmt, uint32_t image)
{
	return image ? format_image_name(fmt, image) : "null";
}

struct name_keys {
	const char *sym, *symoff, *dso;
};

static void put_names(struct formatter *fmt, const struct site *site, struct name_keys keys)
{
	const struct symbol_record *symbol = &fmt->catalog->symbols.items[site->names.symbol];

	if (fmt->columns & COLUMN_SYM && !symbol->id) {
		row_printf(&fmt->row, ",\"%s\":null", keys.sym);
	} else if (fmt->columns & COLUMN_SYM) {
		row_name(&fmt->row, keys.sym, symbol->name);
		if (fmt->columns & COLUMN_SYMOFF)
			row_hex(&fmt->row, keys.symoff, site->offset - symbol->offset);
	}
	if (fmt->columns & COLUMN_DSO)
		row_printf(&fmt->row, ",\"%s\":%s", keys.dso, image_or_null(fmt, site->image));
}

static void put_from(struct formatter *fmt, const struct site *site)
{
	if (fmt->columns & COLUMN_IP)
		row_hex(&fmt->row, "ip", site->address);
	put_names(fmt, site, (struct name_keys){ "sym", "symoff", "dso" });
}

static void put_to(struct formatter *fmt, const struct site *site)
{
	row_hex(&fmt->row, "addr", site->address);
	put_names(fmt, site, (struct name_keys){ "addr_sym", "addr_symoff", "addr_dso" });
}

static void put_extent(struct formatter *fmt, const struct block *block)
{
	if (fmt->columns & COLUMN_END)
		row_hex(&fmt->row, "end", block->address + block->size);
	if (fmt->columns & COLUMN_COUNT)
		row_unsigned(&fmt->row, "count", block->count);
}

static void put_source(struct formatter *fmt, const struct site *site)
{
	const struct line_record *lines = fmt->catalog->lines.items;
	autofree char *where = format_source_line(fmt, &lines[site->names.line]);

	if (site->names.line)
		row_name(&fmt->row, "srcline", where);
	else
		row_put(&fmt->row, ",\"srcline\":null");
	if (!fmt->options->show_inlined)
		return;
	row_put(&fmt->row, ",\"frames\":[");
	for (uint32_t id = site->names.line; id; id = lines[id].caller) {
		row_printf(&fmt->row, "{\"line\":%u", lines[id].number);
		row_name(&fmt->row, "file", lines[id].file);
		row_name(&fmt->row, "function", lines[id].function);
		row_put(&fmt->row, lines[id].caller ? "}," : "}");
	}
	row_put(&fmt->row, "]");
}

static void put_history(struct formatter *fmt, const struct history *history)
{
	row_put(&fmt->row, ",\"brstack\":[");
	for (size_t age = 0; age < history->ring.count; age++) {
		const struct past_branch *branch = history_at(history, age);

		row_printf(&fmt->row, "%s{\"from\":\"0x%" PRIx64 "\"", age ? "," : "",
			   branch->from);
		row_hex(&fmt->row, "to", branch->to);
		if (fmt->columns & COLUMN_DSO)
			row_printf(&fmt->row, ",\"from_dso\":%s,\"to_dso\":%s",
				   image_or_null(fmt, branch->from_image),
				   image_or_null(fmt, branch->to_image));
		row_put(&fmt->row, "}");
	}
	row_put(&fmt->row, "]");
}

static void put_code(struct formatter *fmt, const struct site *site, uint8_t it_state)
{
	if (site->size && fmt->columns & COLUMN_INSN)
		row_bytes(&fmt->row, "insn", (struct bytes){ site->code, site->size });
	if (site->size && fmt->columns & COLUMN_DISASM) {
		autofree char *text = disassemble(&fmt->disassembler, site, it_state);

		row_name(&fmt->row, "disasm", text);
	}
}

static void put_gap(struct formatter *fmt, const struct sample *sample, uint64_t time)
{
	row_signed(&fmt->row, "pid", sample->actor.pid);
	row_signed(&fmt->row, "tid", sample->actor.tid);
	row_signed(&fmt->row, "cpu", fmt->catalog->sources.items[sample->actor.source].cpu);
	row_unsigned(&fmt->row, "time", time);
	row_hex(&fmt->row, "ip", place_site(fmt->catalog, sample->from).address);
	row_word(&fmt->row, "reason", gap_names[sample->flags]);
}

static void put_map(struct formatter *fmt, const struct map_record *map)
{
	row_hex(&fmt->row, "start", map->start);
	row_hex(&fmt->row, "size", map->size);
	row_hex(&fmt->row, "offset", map->offset);
	row_name(&fmt->row, "path", map->path);
	row_bytes(&fmt->row, "build_id", map->build_id);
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
