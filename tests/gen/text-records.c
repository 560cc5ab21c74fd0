/* Statements that write sideband records. */
#include "text.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>

#define DEFAULT_PIE_BASE UINT64_C(0x5500000000)

struct sample text_sample(struct text *text, struct statement *statement, size_t event)
{
	struct sample sample = {
		.pid = option(statement, "pid", text->pid),
		.cpu = option(statement, "cpu", text->source->unit->cpu),
		.time = option(statement, "time", text_tick(text)),
	};

	sample.tid =
		option(statement, "tid", has_option(statement, "pid") ? sample.pid : text->tid);
	event = option(statement, "event", event);
	if (event >= text->recording.events.count)
		die("there is no event %zu", event);
	sample.event = &text->recording.events.items[event];
	return sample;
}

static void run_comm(struct text *text, struct statement *statement)
{
	const char *name = text_operand(statement);
	struct sample sample = text_sample(text, statement, TRACKING_EVENT);

	record_comm(&text->record, &sample, name, flag(statement, "exec"));
}

static void run_fork(struct text *text, struct statement *statement)
{
	struct sample sample = text_sample(text, statement, TRACKING_EVENT);
	uint32_t ppid = option(statement, "ppid", text->pid);
	uint32_t ptid = option(statement, "ptid", has_option(statement, "ppid") ? ppid : text->tid);

	record_task(&text->record, &sample, PERF_RECORD_FORK, ppid, ptid);
}

static void run_exit(struct text *text, struct statement *statement)
{
	struct sample sample = text_sample(text, statement, TRACKING_EVENT);
	uint32_t ppid = option(statement, "ppid", 1);

	record_task(&text->record, &sample, PERF_RECORD_EXIT, ppid,
		    option(statement, "ptid", ppid));
}

static uint16_t read_mode(struct statement *statement)
{
	if (flag(statement, "kernel"))
		return PERF_RECORD_MISC_KERNEL;
	if (flag(statement, "guest-kernel"))
		return PERF_RECORD_MISC_GUEST_KERNEL;
	return flag(statement, "guest-user") ? PERF_RECORD_MISC_GUEST_USER : PERF_RECORD_MISC_USER;
}

/* A file that a statement names: its recorded path, and its content if that is ELF. */
struct named_file {
	char absolute[PATH_MAX];
	const char *path;
	const struct binary *binary;
	struct bytes given_id;
};

static void read_file(struct named_file *file, struct statement *statement)
{
	const char *content = text_option(statement, "elf", NULL);

	file->path = text_operand(statement);
	file->binary = content ? binary_require(content) : binary_find(file->path);
	file->given_id = (struct bytes){ 0 };
	if (!content && file->binary && file->path[0] != '/' &&
	    realpath(file->path, file->absolute))
		file->path = file->absolute;
}

static const struct bytes *build_id_of(struct named_file *file, const char *digits)
{
	if (digits) {
		put_hex(&file->given_id, digits);
		return &file->given_id;
	}
	if (!file->binary || !file->binary->build_id.size)
		die("%s has no build ID", file->path);
	return &file->binary->build_id;
}

/* Places a binary's first executable segment, and defines its symbols there. */
static struct segment load(const struct binary *binary, struct statement *statement)
{
	/* A kernel module has no segments; its symbols count from the start of its code. */
	struct segment segment = binary->segments.count ? binary->segments.items[0]
							: (struct segment){ .size = PAGE_BYTES };
	uint64_t base =
		option(statement, "base", binary->position_independent ? DEFAULT_PIE_BASE : 0);
	uint64_t address = option(statement, "addr", base + segment.address);

	define_symbols(binary, address - segment.address);
	segment.address = address;
	return segment;
}

static void run_symbols(struct text *text, struct statement *statement)
{
	(void)text;
	load(binary_require(text_operand(statement)), statement);
}

static void run_mmap(struct text *text, struct statement *statement)
{
	struct sample sample = text_sample(text, statement, TRACKING_EVENT);
	struct segment segment = { .size = PAGE_BYTES };
	struct named_file file;

	read_file(&file, statement);
	if (file.binary)
		segment = load(file.binary, statement);
	else if (has_option(statement, "addr"))
		segment.address = option(statement, "addr", 0);
	else
		die("%s is not an ELF file, so 'mmap' needs addr=", file.path);

	struct mapping mapping = {
		.path = file.path,
		.address = option(statement, "start", segment.address),
		.size = option(statement, "size", segment.size),
		.offset = option(statement, "pgoff", segment.offset),
		.protection = option(statement, "prot", PROT_READ | PROT_EXEC),
		.mode = read_mode(statement),
		.old_style = flag(statement, "old"),
		.major = option(statement, "major", 0),
		.minor = option(statement, "minor", 0),
		.inode = option(statement, "inode", 0),
		.generation = option(statement, "generation", 0),
	};
	if (flag(statement, "buildid") || has_option(statement, "buildid"))
		mapping.build_id = build_id_of(&file, text_option(statement, "buildid", NULL));
	if (mapping.mode == PERF_RECORD_MISC_KERNEL ||
	    mapping.mode == PERF_RECORD_MISC_GUEST_KERNEL) {
		sample.pid = option(statement, "pid",
				    mapping.mode == PERF_RECORD_MISC_KERNEL ? NO_ID : 0);
		sample.tid = option(statement, "tid", 0);
	}
	record_mmap(&text->record, &sample, &mapping);
	free(file.given_id.data);
}

static void run_ksymbol(struct text *text, struct statement *statement)
{
	struct sample sample = text_sample(text, statement, TRACKING_EVENT);
	struct mapping function = { .path = text_operand(statement),
				    .address = operand(statement) };
	struct bytes code = { 0 };

	put_hex(&code, text_option(statement, "code", ""));
	function.size = option(statement, "size", code.size);
	if (code.size)
		recording_add_bpf(&text->recording, &function, &code);
	record_ksymbol(&text->record, &sample, &function, flag(statement, "removed"));
	free(code.data);
}

static void run_init_map(struct text *text, struct statement *statement)
{
	recording_use_init_map(&text->recording, !flag(statement, "off"));
}

static void run_synthesize(struct text *text, struct statement *statement)
{
	(void)statement;
	text_flush_queues(text);
	recording_describe(&text->recording);
	text_put_metadata(text);
}

static void run_buildid(struct text *text, struct statement *statement)
{
	struct named_file file;

	read_file(&file, statement);
	struct mapping mapping = {
		.path = file.path,
		.mode = read_mode(statement),
		.build_id = build_id_of(&file, text_option(statement, "id", NULL)),
	};
	if (flag(statement, "record")) {
		text_begin(text);
		record_build_id(&text->record, RECORD_BUILD_ID, &mapping);
		recording_write(&text->recording, &text->record);
	} else {
		record_build_id(&text->recording.features[FEATURE_BUILD_ID], 0, &mapping);
	}
	free(file.given_id.data);
}

static void run_switch(struct text *text, struct statement *statement)
{
	struct sample sample = text_sample(text, statement, TRACKING_EVENT);
	uint16_t misc = flag(statement, "preempt") ? PERF_RECORD_MISC_SWITCH_OUT_PREEMPT : 0;

	if (!flag(statement, "in") && flag(statement, "out"))
		misc |= PERF_RECORD_MISC_SWITCH_OUT;
	if (!has_option(statement, "other")) {
		record_switch(&text->record, &sample, misc);
		return;
	}
	uint32_t other = option(statement, "other", 0);
	record_begin(&text->record, PERF_RECORD_SWITCH_CPU_WIDE, misc);
	put_u32(&text->record, option(statement, "other_pid", other));
	put_u32(&text->record, other);
	record_end(&text->record, 0, &sample);
}

static void run_itrace_start(struct text *text, struct statement *statement)
{
	struct sample sample = text_sample(text, statement, TRACE_EVENT);

	record_itrace_start(&text->record, &sample);
}

static void run_hwid(struct text *text, struct statement *statement)
{
	struct sample sample = text_sample(text, statement, TRACE_EVENT);
	struct text_source *source = text_find_source(text, sample.cpu);
	uint32_t sink = option(statement, "sink", 0);
	uint8_t id = operand(statement);

	record_hw_id(&text->record, &sample, id, has_option(statement, "sink") ? &sink : NULL);
	if (source)
		source->trace_id = id;
}

static void run_lost(struct text *text, struct statement *statement)
{
	struct sample sample = text_sample(text, statement, TRACE_EVENT);

	record_begin(&text->record, PERF_RECORD_LOST, 0);
	put_u64(&text->record, sample.event->id);
	put_u64(&text->record, optional_operand(statement, 1));
	record_end(&text->record, 0, &sample);
}

static void run_poke(struct text *text, struct statement *statement)
{
	struct sample sample = text_sample(text, statement, TRACKING_EVENT);
	struct bytes *record = &text->record, code = { 0 };

	record_begin(record, PERF_RECORD_TEXT_POKE, PERF_RECORD_MISC_KERNEL);
	put_u64(record, operand(statement));
	put_hex(&code, text_option(statement, "old", ""));
	size_t old_size = code.size;
	put_hex(&code, text_option(statement, "new", ""));
	put_u16(record, old_size);
	put_u16(record, code.size - old_size);
	put_bytes(record, code.data, code.size);
	put_fill(record, 0, padding_to(record->size, 8));
	record_end(record, 0, &sample);
	free(code.data);
}

static void run_sample(struct text *text, struct statement *statement)
{
	struct sample sample = text_sample(text, statement, text->recording.events.count - 1);

	record_sample(&text->record, &sample, optional_operand(statement, 0));
}

static void run_id_index(struct text *text, struct statement *statement)
{
	struct bytes *record = &text->record;
	size_t first = option(statement, "event", 0);
	size_t end = has_option(statement, "event") ? first + 1 : text->recording.events.count;

	if (end > text->recording.events.count)
		die("there is no event %zu", first);
	record_begin(record, RECORD_ID_INDEX, 0);
	put_u64(record, end - first);
	for (size_t i = first; i < end; i++) {
		put_u64(record, text->recording.events.items[i].id);
		put_u64(record, option(statement, "idx", 0));
		put_u64(record, option(statement, "cpu",
				       text->per_thread ? UINT64_MAX : text->source->unit->cpu));
		put_u64(record, option(statement, "tid", text->tid));
	}
	record_end(record, 0, NULL);
}

/* Like AUXTRACE, it is followed by a payload that its header's size leaves out. */
static void run_tracing_data(struct text *text, struct statement *statement)
{
	uint32_t size = operand(statement);

	size += padding_to(size, 8);
	record_begin(&text->record, RECORD_TRACING_DATA, 0);
	put_u64(&text->record, size);
	record_end(&text->record, 0, NULL);
	put_fill(&text->record, 0xff, size);
}

static void run_record(struct text *text, struct statement *statement)
{
	struct sample sample = text_sample(text, statement, TRACKING_EVENT);
	uint32_t type = operand(statement);
	bool has_sample_id = flag(statement, "sample-id");

	record_begin(&text->record, type, option(statement, "misc", 0));
	put_byte_operands(&text->record, statement);
	put_fill(&text->record, 0, option(statement, "zeros", 0));
	record_end(&text->record, 0, has_sample_id ? &sample : NULL);
	if (type < RECORD_ATTR)
		recording_write_ring(&text->recording, &text->record);
	else
		recording_write(&text->recording, &text->record);
}

static void run_bytes(struct text *text, struct statement *statement)
{
	put_byte_operands(&text->record, statement);
}

static void run_auxtrace_info(struct text *text, struct statement *statement)
{
	(void)statement;
	record_auxtrace_info(&text->record, &text->metadata);
}

static void run_round(struct text *text, struct statement *statement)
{
	(void)statement;
	recording_mark(&text->recording, RECORD_FINISHED_ROUND);
}

const struct command record_commands[] = {
	{ "comm", COMMAND_KERNEL_RECORD, run_comm },
	{ "fork", COMMAND_KERNEL_RECORD, run_fork },
	{ "exit", COMMAND_KERNEL_RECORD, run_exit },
	{ "mmap", COMMAND_KERNEL_RECORD, run_mmap },
	{ "switch", COMMAND_KERNEL_RECORD, run_switch },
	{ "itrace-start", COMMAND_KERNEL_RECORD, run_itrace_start },
	{ "hwid", COMMAND_KERNEL_RECORD, run_hwid },
	{ "lost", COMMAND_KERNEL_RECORD, run_lost },
	{ "poke", COMMAND_KERNEL_RECORD, run_poke },
	{ "ksymbol", COMMAND_KERNEL_RECORD, run_ksymbol },
	{ "init-map", COMMAND_BODY, run_init_map },
	{ "synthesize", COMMAND_TOOL_RECORD, run_synthesize },
	{ "sample", COMMAND_KERNEL_RECORD, run_sample },
	{ "id-index", COMMAND_TOOL_RECORD, run_id_index },
	{ "tracing-data", COMMAND_TOOL_RECORD, run_tracing_data },
	{ "auxtrace-info", COMMAND_TOOL_RECORD, run_auxtrace_info },
	{ "bytes", COMMAND_TOOL_RECORD, run_bytes },
	{ "record", COMMAND_BODY, run_record },
	{ "round", COMMAND_BODY, run_round },
	{ "symbols", COMMAND_ANYWHERE, run_symbols },
	{ "buildid", COMMAND_ANYWHERE, run_buildid },
	{ 0 },
};
