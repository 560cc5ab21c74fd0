#include "print/dump.h"

#include "print/packets.h"
#include "stream/flow_reader.h"
#include "stream/frame.h"

struct dump {
	struct dump_options options;
	struct flow_reader reader;
	struct packet_lister packets;
	struct row row;
	struct output *out;
	uint64_t time; /* the last one shown */
};

/* The names of the bits that are set, between commas. */
static void put_bits(struct row *row, const char *name, unsigned bits, const char *const *names)
{
	struct row list = { 0 };

	for (; *names; names++, bits >>= 1)
		if (bits & 1)
			row_printf(&list, "%s%s", list.text.count ? "," : "", *names);
	vec_push(&list.text, 0);
	row_word(row, name, (const char *)list.text.items);
	vec_free(&list.text);
}

static void put_field(struct row *row, const struct field *field, const void *member)
{
	uint64_t value = 0;

	memcpy(&value, member, MIN(field->size, sizeof(value)));
	switch (field->kind) {
	case FIELD_NUMBER:
		row_unsigned(row, field->name, value);
		break;
	case FIELD_SIGNED:
		row_signed(row, field->name, (int32_t)value);
		break;
	case FIELD_HEX:
		row_hex(row, field->name, value);
		break;
	case FIELD_ENUM:
		row_word(row, field->name, field->values[value]);
		break;
	case FIELD_STRING:
		row_name(row, field->name, *(const char *const *)member);
		break;
	case FIELD_BYTES:
		row_bytes(row, field->name, *(const struct bytes *)member);
		break;
	}
}

static void show_record(struct dump *dump, const struct record *record)
{
	const struct record_layout *layout = &record_layouts[record->type];

	row_begin(&dump->row, layout->name);
	if (record->type == FRAME_FILE_DATA) {
		row_unsigned(&dump->row, "id", record->file_data.id);
		row_unsigned(&dump->row, "size", record->file_data.compressed.size);
	} else {
		for (const struct field *field = layout->fields; field->name; field++)
			put_field(&dump->row, field, (const char *)record + field->offset);
	}
	row_write(&dump->row, dump->out);
}

static void show_opaque(struct dump *dump, const struct frame *frame)
{
	bool known = frame->type < FRAME_TYPE_END;

	row_begin(&dump->row, known ? record_layouts[frame->type].name : "unknown");
	if (!known) {
		row_unsigned(&dump->row, "frame_type", frame->type);
		row_hex(&dump->row, "flags", frame->flags);
	}
	row_unsigned(&dump->row, "size", frame->payload.size);
	row_write(&dump->row, dump->out);
}

static void show_run(struct dump *dump, const struct run *run)
{
	static const char *const flag_names[] = { "first", "last", "lead_in", "handoff", NULL };
	struct row *row = &dump->row;

	row_begin(row, "run");
	row_unsigned(row, "source", run->source);
	put_bits(row, "flags", run->flags, flag_names);
	row_word(row, "gap", gap_names[run->gap]);
	row_unsigned(row, "size", run->size);
	row_signed(row, "queue", run->queue);
	row_signed(row, "pid", run->pid);
	row_signed(row, "tid", run->tid);
	row_unsigned(row, "lost", run->lost);
	row_unsigned(row, "chunk", run->chunk);
	row_unsigned(row, "offset", run->offset);
	row_unsigned(row, "after", run->after);
	row_unsigned(row, "before", run->before);
	row_write(row, dump->out);
}

static void show_piece(struct dump *dump, const struct trace *trace, const struct piece *piece)
{
	struct row *row = &dump->row;

	row_begin(row, "piece");
	row_unsigned(row, "source", trace->runs[piece->run].source);
	row_unsigned(row, "size", piece_size(piece));
	row_unsigned(row, "time", trace->header.time + piece->time);
	if (piece->span != PIECE_OPEN)
		row_unsigned(row, piece->span & PIECE_BORROWED ? "borrowed" : "span",
			     piece->span & ~PIECE_BORROWED);
	row_boolean(row, "pauses", piece->size & PIECE_PAUSES);
	row_write(row, dump->out);
}

struct run_shown {
	const uint8_t *bytes;
	uint32_t done;
	bool begun;
};

static void show_bytes(struct dump *dump, struct run run, struct run_shown *progress, size_t size)
{
	if (progress->begun)
		run.flags &= (uint8_t)~RUN_FIRST;
	if (dump->options.packets)
		packets_list(&dump->packets, &run,
			     (struct bytes){ progress->bytes + progress->done, size });
	progress->done += (uint32_t)size;
	progress->begun = true;
}

/* An ordered frame is shown by its schedule, and any other run by run. */
static struct error *show_trace(struct dump *dump, const struct frame *frame)
{
	bool ordered = dump->reader.catalog.stages & STAGE_ORDER;
	CLEANUP(trace_free) struct trace trace = { 0 };

	TRY(trace_parse(frame, ordered, &trace));

	autofree struct run_shown *progress = xcalloc(trace.header.run_count, sizeof(*progress));
	const uint8_t *bytes = trace.bytes;

	for (size_t i = 0; i < trace.header.run_count; bytes += trace.runs[i++].size) {
		progress[i].bytes = bytes;
		if (dump->options.records)
			show_run(dump, &trace.runs[i]);
		if (!ordered)
			show_bytes(dump, trace.runs[i], &progress[i], trace.runs[i].size);
	}
	for (size_t i = 0; ordered && i < trace.header.piece_count; i++) {
		const struct piece *piece = &trace.pieces[i];

		if (dump->options.records)
			show_piece(dump, &trace, piece);
		show_bytes(dump, trace.runs[piece->run], &progress[piece->run], piece_size(piece));
	}
	return NULL;
}

static void show_block(struct dump *dump, size_t id)
{
	static const char *const isa_names[ISA_COUNT] = { "a64", "a32", "t32" };
	static const char *const kind_names[BLOCK_KIND_COUNT] = {
		"plain",
		"jump",
		"call",
		"indirect_jump",
		"indirect_call",
		"return",
		"exception_return",
	};
	static const char *const flag_names[] = { "conditional", "after_syscall", "has_code",
						  NULL };
	const struct block *block = &dump->reader.catalog.blocks.items[id];
	struct row *row = &dump->row;

	row_begin(row, "block");
	row_unsigned(row, "id", id);
	row_hex(row, "address", block->address);
	row_unsigned(row, "region", block->region);
	row_unsigned(row, "size", block->size);
	row_unsigned(row, "count", block->count);
	row_word(row, "isa", isa_names[block->isa]);
	row_word(row, "kind", kind_names[block->kind]);
	put_bits(row, "flags", block->flags, flag_names);
	row_unsigned(row, "last_size", block->last_size);
	row_write(row, dump->out);
}

static void show_span(struct dump *dump, const struct span *span)
{
	row_begin(&dump->row, "span");
	row_unsigned(&dump->row, "block", span->block);
	row_unsigned(&dump->row, "start", span->start);
	row_unsigned(&dump->row, "symbol", span->symbol);
	row_unsigned(&dump->row, "line", span->line);
	row_write(&dump->row, dump->out);
}

/* Time marks reach no visitor, so a change of time is shown ahead of the first thing it dates. */
static void begin_flow_row(struct dump *dump, const char *type, const struct track *track)
{
	if (dump->time != dump->reader.time) {
		dump->time = dump->reader.time;
		row_begin(&dump->row, mark_names[MARK_TIME]);
		row_unsigned(&dump->row, "time", dump->time);
		row_write(&dump->row, dump->out);
	}
	row_begin(&dump->row, type);
	row_unsigned(&dump->row, "source", track->source);
}

static uint64_t address_of(const struct dump *dump, uint64_t block)
{
	return dump->reader.catalog.blocks.items[block].address;
}

static void show_steps(void *self, const struct track *track, const uint32_t *steps, size_t count)
{
	struct dump *dump = self;

	for (size_t i = 0; i < count; i++) {
		begin_flow_row(dump, "step", track);
		row_unsigned(&dump->row, "block", step_block(steps[i]));
		row_hex(&dump->row, "address", address_of(dump, step_block(steps[i])));
		row_boolean(&dump->row, "taken", step_taken(steps[i]));
		row_write(&dump->row, dump->out);
	}
}

static void put_context(struct row *row, const struct mark *mark)
{
	static const char *const state_names[] = { "secure", "guest", "realm", NULL };

	row_unsigned(row, "task", (uint32_t)mark->value);
	row_signed(row, "tid", (int32_t)(mark->value >> 32));
	row_signed(row, "level",
		   mark->detail & CONTEXT_LEVEL_KNOWN ? mark->detail & CONTEXT_LEVEL : NONE);
	put_bits(row, "flags", mark->detail / CONTEXT_SECURE, state_names);
}

static void show_mark(void *self, const struct track *track, const struct mark *mark)
{
	static const char *const classes[] = { "syscall", "interrupt", "fault" };
	static const char *const transactions[] = { "under_way", "start", "commit", "fail" };
	struct dump *dump = self;
	struct row *row = &dump->row;

	begin_flow_row(dump, mark_names[mark->kind], track);
	switch (mark->kind) {
	case MARK_CONTEXT:
		put_context(row, mark);
		break;
	case MARK_EXCEPTION:
		row_word(row, "class", classes[mark->detail]);
		row_unsigned(row, "number", mark->number);
		row_hex(row, "address", address_of(dump, mark->value));
		break;
	case MARK_GAP:
		row_word(row, "reason", gap_names[mark->detail]);
		row_hex(row, "address", address_of(dump, mark->value));
		break;
	case MARK_SKIPPED:
		row_unsigned(row, "bytes", mark->value);
		break;
	case MARK_NO_PATH:
	case MARK_CYCLES:
		row_unsigned(row, "count", mark->value);
		break;
	case MARK_EVENT:
		row_hex(row, "bits", mark->number);
		break;
	case MARK_TRANSACTION:
		row_word(row, "state", transactions[mark->detail]);
		break;
	case MARK_LEAD_IN:
		row_boolean(row, "begins", mark->detail);
		break;
	default:
		break;
	}
	row_write(row, dump->out);
}

struct dump *dump_new(const struct dump_options *options, uint32_t stages, struct output *out)
{
	static const struct flow_visitor visitor = { .sees_lead_in = true,
						     .steps = show_steps,
						     .mark = show_mark };
	struct dump *dump = xcalloc(1, sizeof(*dump));

	dump->options = *options;
	dump->row.json = options->json;
	dump->out = out;
	flow_reader_init(&dump->reader, stages, &visitor, dump);
	dump->packets = (struct packet_lister){ .catalog = &dump->reader.catalog,
						.out = out,
						.row.json = options->json,
						.verbose = options->verbose };
	if (options->records) {
		row_begin(&dump->row, "stream");
		put_bits(&dump->row, "stages", stages, stage_words);
		row_write(&dump->row, out);
	}
	return dump;
}

struct error *dump_add(struct dump *dump, const struct frame *frame, const struct record *record)
{
	const struct catalog *catalog = &dump->reader.catalog;
	size_t block = catalog->blocks.count, span = catalog->spans.count;

	if (frame->type == FRAME_TRACE)
		return show_trace(dump, frame);
	if (!dump->options.records)
		return catalog_add(&dump->reader.catalog, frame, record);
	TRY(flow_read(&dump->reader, frame, record));
	if (frame->type == FRAME_BLOCKS)
		while (block < catalog->blocks.count)
			show_block(dump, block++);
	else if (frame->type == FRAME_SPANS)
		while (span < catalog->spans.count)
			show_span(dump, &catalog->spans.items[span++]);
	else if (frame->type < FRAME_TYPE_END && record_layouts[frame->type].fields)
		show_record(dump, record);
	else if (!frame_is_flow(frame->type))
		show_opaque(dump, frame);
	return NULL;
}

void dump_finish(struct dump *dump, enum status status)
{
	if (!dump)
		return;
	packets_finish(&dump->packets);
	if (dump->options.records)
		show_record(dump, &(struct record){ .type = FRAME_END, .end.status = status });
	flow_reader_free(&dump->reader);
	vec_free(&dump->row.text);
	free(dump);
}
