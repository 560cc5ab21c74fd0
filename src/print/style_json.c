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

static void put_time(struct formatter *fmt, uint64_t shown, uint64_t timestamp)
{
	if (fmt->columns & COLUMN_TIME)
		row_unsigned(&fmt->row, "time", shown);
	if (fmt->columns & COLUMN_TIMESTAMP)
		row_unsigned(&fmt->row, "timestamp", timestamp);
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
	if (fmt->columns & COLUMN_FLAGS && is_branch) {
		row_word(&fmt->row, "flags", name);
		row_boolean(&fmt->row, "indirect", flags & BRANCH_INDIRECT);
	}
}

static const char *image_or_null(struct formatter *fmt, uint32_t image)
{
	return image ? format_image_name(fmt, image) : "null";
}

static void put_symbol(struct formatter *fmt, const char *key, const struct symbol_record *symbol)
{
	if (symbol->id)
		row_name(&fmt->row, key, symbol->name);
	else
		row_printf(&fmt->row, ",\"%s\":null", key);
}

static void put_indent(struct formatter *fmt, const struct sample *sample, uint32_t depth)
{
	struct site site = place_site(fmt->catalog, called_place(sample));

	row_unsigned(&fmt->row, "depth", depth);
	put_symbol(fmt, "callee", format_symbol(fmt, site.names.symbol, true));
}

struct name_keys {
	const char *sym, *symoff, *function, *dso, *dsoff;
};

#define NAME_KEYS(prefix)                                                                          \
	((struct name_keys){ prefix "sym", prefix "symoff", prefix "function", prefix "dso",       \
			     prefix "dsoff" })

static void put_names(struct formatter *fmt, unsigned columns, struct branch_end end,
		      struct name_keys keys)
{
	const struct symbol_record *symbol =
		format_symbol(fmt, end.symbol, columns & COLUMN_FUNCTION);

	if (columns & COLUMN_SYM)
		put_symbol(fmt, keys.sym, format_symbol(fmt, end.symbol, false));
	if (columns & COLUMN_FUNCTION)
		put_symbol(fmt, keys.function, symbol);
	if (columns & COLUMN_SYMOFF && columns & (COLUMN_SYM | COLUMN_FUNCTION) && symbol->id)
		row_hex(&fmt->row, keys.symoff, end.offset - symbol->offset);
	if (columns & COLUMN_DSO)
		row_printf(&fmt->row, ",\"%s\":%s", keys.dso, image_or_null(fmt, end.image));
	if (columns & COLUMN_DSOFF && end.image)
		row_hex(&fmt->row, keys.dsoff, end.offset);
}

static struct branch_end end_at(const struct site *site)
{
	return (struct branch_end){ site->address, site->offset, site->image, site->names.symbol };
}

static void put_from(struct formatter *fmt, const struct site *site)
{
	if (fmt->columns & COLUMN_IP)
		row_hex(&fmt->row, "ip", site->address);
	put_names(fmt, fmt->columns, end_at(site), NAME_KEYS(""));
}

/* Opens an object in an array, with an address as its first member. */
static void open_object(struct formatter *fmt, bool is_first, const char *key, uint64_t address)
{
	row_printf(&fmt->row, "%s{\"%s\":\"0x%" PRIx64 "\"", is_first ? "" : ",", key, address);
}

static void put_chain(struct formatter *fmt, const site_vec *chain)
{
	put_from(fmt, chain->items);
	row_put(&fmt->row, ",\"callchain\":[");
	vec_each(site, chain) {
		open_object(fmt, site == chain->items, "ip", site->address);
		put_names(fmt, fmt->columns, end_at(site), NAME_KEYS(""));
		row_put(&fmt->row, "}");
	}
	row_put(&fmt->row, "]");
}

static void put_to(struct formatter *fmt, const struct site *site)
{
	row_hex(&fmt->row, "addr", site->address);
	put_names(fmt, fmt->columns, end_at(site), NAME_KEYS("addr_"));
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

	if (lines[site->names.line].number)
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
	unsigned columns = (fmt->columns & (COLUMN_DSO | COLUMN_FUNCTION)) |
			   (fmt->columns & COLUMN_BRSTACKSYM ? COLUMN_SYM | COLUMN_SYMOFF : 0) |
			   (fmt->columns & COLUMN_BRSTACKOFF ? COLUMN_DSOFF : 0);

	row_put(&fmt->row, ",\"brstack\":[");
	for (size_t age = 0; age < history->ring.count; age++) {
		const struct past_branch *branch = history_at(history, age);

		open_object(fmt, !age, "from", branch->from);
		row_hex(&fmt->row, "to", branch->to);
		put_names(fmt, columns, branch_source(branch), NAME_KEYS("from_"));
		put_names(fmt, columns, branch_target(branch), NAME_KEYS("to_"));
		row_put(&fmt->row, "}");
	}
	row_put(&fmt->row, "]");
}

static void put_instruction(struct formatter *fmt, unsigned columns, const struct site *site,
			    uint8_t it_state)
{
	if (site->size && columns & COLUMN_INSNLEN)
		row_unsigned(&fmt->row, "insnlen", site->size);
	if (site->size && columns & COLUMN_INSN)
		row_bytes(&fmt->row, "insn", (struct bytes){ site->code, site->size });
	if (site->size && columns & COLUMN_DISASM) {
		autofree char *text = disassemble(&fmt->disassembler, site, it_state);

		row_name(&fmt->row, "disasm", text);
	}
}

static void put_recent(struct formatter *fmt, const struct past_instruction *first, size_t count)
{
	row_put(&fmt->row, ",\"brstackinsn\":[");
	for (const struct past_instruction *past = first; count--; past++) {
		open_object(fmt, past == first, "ip", past->site.address);
		put_instruction(fmt, fmt->columns | COLUMN_INSN, &past->site, past->it_state);
		row_boolean(&fmt->row, "taken", past->taken && count);
		row_put(&fmt->row, "}");
	}
	row_put(&fmt->row, "]");
}

static void put_code(struct formatter *fmt, const struct site *site, uint8_t it_state)
{
	put_instruction(fmt, fmt->columns, site, it_state);
}

static void put_ipc(struct formatter *fmt, struct ipc ipc)
{
	row_unsigned(&fmt->row, "instructions", ipc.instructions);
	row_unsigned(&fmt->row, "cycles", ipc.cycles);
}

static void put_source_text(struct formatter *fmt, UNUSED uint32_t number, const char *text)
{
	row_name(&fmt->row, "srccode", text);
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

static void put_header(struct formatter *fmt, const struct recording_record *recording)
{
	row_name(&fmt->row, "hostname", recording->hostname);
	row_name(&fmt->row, "release", recording->release);
	row_name(&fmt->row, "arch", recording->arch);
	row_unsigned(&fmt->row, "cpus", recording->cpus);
}

static void put_sideband(struct formatter *fmt, const struct record *record)
{
	if (record->type == FRAME_MAP) {
		put_map(fmt, &record->map);
	} else if (record->type == FRAME_COMM) {
		row_name(&fmt->row, "name", record->comm.name);
		row_boolean(&fmt->row, "exec", record->comm.exec);
	} else if (record->type == FRAME_FORK) {
		row_signed(&fmt->row, "parent_pid", record->fork.parent_pid);
		row_signed(&fmt->row, "parent_tid", record->fork.parent_tid);
	} else if (record->type == FRAME_SWITCH) {
		row_boolean(&fmt->row, "out", record->switch_in.kind == SWITCH_OUT);
	}
}

const struct style json_style = {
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
	.closing = "}\n",
	.gap = put_gap,
	.header = put_header,
	.sideband = put_sideband,
};
