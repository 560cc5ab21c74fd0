/* Statements that describe the recording as a whole, and the clock. */
#include "text.h"

enum {
	DEFAULT_TID = 100
};

void text_init(struct text *text)
{
	*text = (struct text){
		.metadata = { .auxtrace_type = AUXTRACE_TYPE_CS_ETM, .version = 2 },
		.options = { .timestamps = true, .context_id = true },
		.time_conv = { .mult = 1, .mask = UINT64_MAX, .has_zero = true },
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
			       PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER,
		.time = 1000000000,
		.time_step = 1000,
		.pid = DEFAULT_TID,
		.tid = DEFAULT_TID,
	};
	recording_init(&text->recording);
	recording_add_trace_events(&text->recording, trace_event_config(&text->options),
				   text->sample_type);
}

static void create_sources(struct text *text)
{
	struct metadata *metadata = &text->metadata;
	uint32_t cpu_count = 0;

	if (!metadata->units.count)
		*list_add(&metadata->units) = unit_make(0, PROTOCOL_ETM4, &text->options);
	text->sources = allocate(metadata->units.count, sizeof(*text->sources));
	for (size_t i = 0; i < metadata->units.count; i++) {
		const struct unit *unit = &metadata->units.items[i];

		text->sources[i] =
			(struct text_source){ unit, unit_encoder(unit), unit->traceidr & 0x7f };
		if (unit->cpu >= cpu_count)
			cpu_count = unit->cpu + 1;
	}
	if (!text->recording.features[FEATURE_NRCPUS].size)
		recording_set_cpu_count(&text->recording, cpu_count);
	text->source = &text->sources[0];
	text->queue_owner = text->per_thread ? text->tid : text->source->unit->cpu;
}

void text_put_metadata(struct text *text)
{
	if (!text->omit_time_conv)
		record_time_conv(&text->record, &text->time_conv);
	if (!text->omit_info)
		record_auxtrace_info(&text->record, &text->metadata);
}

void text_begin(struct text *text)
{
	if (text->begun)
		return;
	text->begun = true;
	create_sources(text);
	recording_begin(&text->recording);
	if (!text->recording.tail_synthesize)
		text_put_metadata(text);
	recording_write(&text->recording, &text->record);
}

uint64_t text_tick(struct text *text)
{
	text->time += text->time_step;
	return text->time - text->time_step;
}

static void read_trace_options(struct trace_options *options, struct statement *statement)
{
	options->timestamps &= !flag(statement, "no-timestamps");
	options->context_id &= !flag(statement, "no-context");
	options->vmid |= flag(statement, "vmid");
	options->return_stack |= flag(statement, "return-stack");
	options->cycles |= flag(statement, "cycles");
	options->broadcast |= flag(statement, "broadcast");
}

static void run_recording(struct text *text, struct statement *statement)
{
	struct recording *recording = &text->recording;

	if (text->metadata.units.count)
		die("'recording' must come before 'cpu'");
	read_trace_options(&text->options, statement);
	text->metadata.version = option(statement, "version", text->metadata.version);
	text->metadata.auxtrace_type = option(statement, "type", text->metadata.auxtrace_type);
	text->metadata.snapshot |= flag(statement, "snapshot");
	text->per_thread |= flag(statement, "per-thread");
	text->raw |= flag(statement, "raw");
	text->omit_info |= flag(statement, "no-info");
	recording->user_only |= flag(statement, "user-only");
	recording->killed |= flag(statement, "killed");
	recording->tail_synthesize |= flag(statement, "tail-synthesize");
	recording->simpleperf |= flag(statement, "simpleperf");
	if (recording->simpleperf)
		recording_set_text(recording, FEATURE_META_INFO, "simpleperf_version");
	recording->has_clock_id |= has_option(statement, "clockid");
	recording->clock_id = (int32_t)option(statement, "clockid", recording->clock_id);
	recording->attr_size = option(statement, "attr_size", recording->attr_size);

	text->sample_type = option(statement, "sample_type", text->sample_type);
	if (flag(statement, "no-time"))
		text->sample_type &= ~(uint64_t)PERF_SAMPLE_TIME;
	/* Per thread, perf began to sample the CPU for the HW_ID records of version 2. */
	if (flag(statement, "no-cpu") || (text->per_thread && text->metadata.version < 2))
		text->sample_type &= ~(uint64_t)PERF_SAMPLE_CPU;
	recording->events.items[TRACE_EVENT].config =
		option(statement, "config", trace_event_config(&text->options));
	recording->events.items[TRACE_EVENT].sample_type = text->sample_type;
	recording->events.items[TRACKING_EVENT].sample_type = text->sample_type;
	if (flag(statement, "no-tracking-cpu"))
		recording->events.items[TRACKING_EVENT].sample_type &= ~(uint64_t)PERF_SAMPLE_CPU;
}

static enum protocol read_protocol(struct statement *statement)
{
	static const char *const names[] = { [PROTOCOL_ETM4] = "etm4",
					     [PROTOCOL_ETE] = "ete",
					     [PROTOCOL_ETM3] = "etm3",
					     [PROTOCOL_PTM] = "ptm" };

	for (size_t i = 0; i < COUNT_OF(names); i++)
		if (flag(statement, names[i]))
			return i;
	return PROTOCOL_ETM4;
}

static void run_cpu(struct text *text, struct statement *statement)
{
	uint32_t cpu = operand(statement);
	struct unit unit = unit_make(cpu, read_protocol(statement), &text->options);
	const struct {
		const char *key;
		uint64_t *value;
	} registers[] = {
		{ "magic", &unit.magic },     { "id", &unit.traceidr },
		{ "configr", &unit.configr }, { "idr0", &unit.idr0 },
		{ "idr1", &unit.idr1 },	      { "idr2", &unit.idr2 },
		{ "idr8", &unit.idr8 },	      { "authstatus", &unit.authstatus },
		{ "devarch", &unit.devarch }, { "ts_source", &unit.ts_source },
		{ "etmcr", &unit.etmcr },     { "etmccer", &unit.etmccer },
		{ "etmidr", &unit.etmidr },
	};

	for (size_t i = 0; i < COUNT_OF(registers); i++)
		*registers[i].value = option(statement, registers[i].key, *registers[i].value);
	unit.parameter_count = (int)option(statement, "params", UINT64_MAX);
	*list_add(&text->metadata.units) = unit;
}

static void run_event(struct text *text, struct statement *statement)
{
	recording_add_event(&text->recording, option(statement, "type", PERF_TYPE_SOFTWARE),
			    option(statement, "config", PERF_COUNT_SW_CPU_CLOCK),
			    option(statement, "sample_type", text->sample_type));
}

static void run_timeconv(struct text *text, struct statement *statement)
{
	struct time_conv *conv = &text->time_conv;

	text->omit_time_conv = flag(statement, "none");
	conv->shift = option(statement, "shift", 0);
	conv->mult = option(statement, "mult", 1);
	conv->zero = option(statement, "zero", 0);
	conv->cycles = option(statement, "cycles", 0);
	conv->mask = option(statement, "mask", UINT64_MAX);
	conv->short_counter = has_option(statement, "mask");
	conv->has_zero = !flag(statement, "no-zero");
	conv->old_style = flag(statement, "old");
}

static void run_compress(struct text *text, struct statement *statement)
{
	text->recording.compressed_type =
		option(statement, "version", 1) == 2 ? RECORD_COMPRESSED2 : RECORD_COMPRESSED;
	text->recording.compressed_split = option(statement, "split", 0);
}

static void run_hostname(struct text *text, struct statement *statement)
{
	recording_set_text(&text->recording, FEATURE_HOSTNAME, text_operand(statement));
}

static void run_osrelease(struct text *text, struct statement *statement)
{
	recording_set_text(&text->recording, FEATURE_OSRELEASE, text_operand(statement));
}

static void run_arch(struct text *text, struct statement *statement)
{
	recording_set_text(&text->recording, FEATURE_ARCH, text_operand(statement));
}

static void run_feature(struct text *text, struct statement *statement)
{
	uint64_t number = operand(statement);

	if (number >= FEATURE_COUNT)
		die("features are numbered below %d", FEATURE_COUNT);
	text->recording.features[number].size = 0;
	put_byte_operands(&text->recording.features[number], statement);
}

static void run_time(struct text *text, struct statement *statement)
{
	text->time = optional_operand(statement, text->time);
	text->time_step = option(statement, "step", text->time_step);
}

static void run_let(struct text *text, struct statement *statement)
{
	const char *name = text_operand(statement);

	(void)text;
	define_variable(name, operand(statement));
}

const struct command setup_commands[] = {
	{ "recording", COMMAND_SETUP, run_recording }, { "cpu", COMMAND_SETUP, run_cpu },
	{ "event", COMMAND_SETUP, run_event },	       { "timeconv", COMMAND_SETUP, run_timeconv },
	{ "compress", COMMAND_SETUP, run_compress },   { "hostname", COMMAND_SETUP, run_hostname },
	{ "osrelease", COMMAND_SETUP, run_osrelease }, { "arch", COMMAND_SETUP, run_arch },
	{ "feature", COMMAND_SETUP, run_feature },     { "time", COMMAND_ANYWHERE, run_time },
	{ "let", COMMAND_ANYWHERE, run_let },	       { 0 },
};
