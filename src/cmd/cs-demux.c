#include "base/text.h"
#include "cmd/stage.h"
#include "demux/dump/units.h"
#include "demux/input.h"
#include "etm/cores.h"

enum {
	OPTION_BUFFER = 0x100,
	OPTION_SPOOL,
	OPTION_RAW,
	OPTION_PROTOCOL,
	OPTION_FRAMING,
	OPTION_CORE,
	OPTION_REGISTER,
	OPTION_TRACE_ID,
};

struct demux_arguments {
	struct demux_options demux;
	bool spool;
	const char *spool_directory;

	struct bare_options raw;
	bool describes_raw;
	enum protocol protocol; /* PROTOCOL_UNKNOWN leaves it to the core */
	const char *core;
	VEC(char *) registers; /* they mean something only once the protocol is known */
};

static const struct argp_option option_list[] = {
	{ "buffer", OPTION_BUFFER, "NAME", 0, "Read this buffer of a snapshot, not its first", 0 },
	{ "spool", OPTION_SPOOL, "DIR", OPTION_ARG_OPTIONAL,
	  "Spool output in DIR when the reader is slow (default: for a pipe, in $TMPDIR)", 0 },
	{ NULL, 0, NULL, 0, "A bare dump of a trace buffer:", 1 },
	{ "raw", OPTION_RAW, NULL, 0, "The input is one", 0 },
	{ "protocol", OPTION_PROTOCOL, "NAME", 0,
	  "etm4, ete, etm3 or ptm (default: the core's, or etm4)", 0 },
	{ "framing", OPTION_FRAMING, "NAME", 0,
	  "memory, tpiu, dstream or none (default: as the bytes show)", 0 },
	{ "core", OPTION_CORE, "NAME", 0, "The traced core, such as Cortex-M7 or ARMv8-R", 0 },
	{ "reg", OPTION_REGISTER, "NAME=VALUE,...", 0,
	  "The trace unit's registers, such as TRCCONFIGR=0xc1", 0 },
	{ "trace-id", OPTION_TRACE_ID, "ID,...", 0, "Only these IDs are such units (default: all)",
	  0 },
	{ 0 },
};

static void add_id(struct argp_state *state, struct bare_options *raw, uint64_t id)
{
	if (id == ID_PADDING || id >= ID_FIRST_RESERVED)
		argp_error(state, "a trace ID is from 0x1 to 0x6f, not 0x%" PRIx64, id);
	if (!raw->ids.count || !memchr(raw->ids.items, (int)id, raw->ids.count))
		vec_push(&raw->ids, (uint8_t)id);
}

static void parse_ids(struct argp_state *state, struct bare_options *raw, char *list)
{
	for (const char *item; (item = strsep(&list, ","));) {
		uint64_t id = 0;

		if (!parse_number(item, &id))
			argp_error(state, "--trace-id takes numbers, not '%s'", item);
		add_id(state, raw, id);
	}
}

static void parse_register(struct argp_state *state, struct source_record *unit, char *setting)
{
	const char *name = strsep(&setting, "=");
	uint64_t value = 0;

	if (!unit_has_register(unit, name))
		argp_error(state, "%s has no register '%s' that decoding uses; see cs-demux(1)",
			   protocol_names[unit->protocol], name);
	if (!setting || !parse_number(setting, &value) || value > UINT32_MAX)
		argp_error(state, "--reg needs %s=VALUE, with a number of 32 bits", name);
	unit_set_register(unit, name, (uint32_t)value);
}

static void describe_unit(struct argp_state *state, struct demux_arguments *options)
{
	struct bare_options *raw = &options->raw;

	if (options->describes_raw && !options->demux.raw)
		argp_error(state, "--protocol, --framing, --core, --reg and --trace-id need --raw");
	if (!core_unit(options->core, options->protocol, &raw->unit))
		argp_error(state, "--core cannot be '%s'; name one like Cortex-A53 or ARMv7-M",
			   options->core);
	vec_each(setting, &options->registers)
		parse_register(state, &raw->unit, *setting);
	if (raw->unit.trace_id)
		add_id(state, raw, raw->unit.trace_id);
	if (raw->framing == FRAMING_NONE && raw->ids.count > 1)
		argp_error(state, "trace with no framing has one source, and so one trace ID");
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
	static const char *const framings[] = { "memory", "tpiu", "dstream", "none", NULL };
	struct demux_arguments *options = state->input;

	options->describes_raw |= key >= OPTION_PROTOCOL && key <= OPTION_TRACE_ID;
	switch (key) {
	case OPTION_BUFFER:
		options->demux.buffer = argument;
		return 0;
	case OPTION_SPOOL:
		options->spool = true;
		options->spool_directory = argument;
		return 0;
	case OPTION_RAW:
		options->demux.raw = &options->raw;
		return 0;
	case OPTION_PROTOCOL:
		options->protocol = unit_protocol(argument);
		if (options->protocol < PROTOCOL_ETM3 || options->protocol > PROTOCOL_ETE)
			argp_error(state,
				   "--protocol cannot be '%s'; choose from etm4, ete, etm3, ptm",
				   argument);
		return 0;
	case OPTION_FRAMING:
		options->raw.framing = stage_choice(state, "--framing", argument, framings);
		return 0;
	case OPTION_CORE:
		options->core = argument;
		return 0;
	case OPTION_REGISTER:
		while (argument)
			vec_push(&options->registers, strsep(&argument, ","));
		return 0;
	case OPTION_TRACE_ID:
		parse_ids(state, &options->raw, argument);
		return 0;
	case ARGP_KEY_END:
		describe_unit(state, options);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static enum status run(struct stage *stage, const struct demux_arguments *options)
{
	enum status status = STATUS_DONE;

	if (options->spool && error_report(output_spool(&stage->out, options->spool_directory))) {
		stream_write_failure(&stage->out, STATUS_FAILED);
		return STATUS_FAILED;
	}
	for (size_t i = 0; i < MAX(stage->input_count, 1); i++) {
		const char *path = stage->input_count ? stage->inputs[i] : NULL;

		status = status_worse(status, demux_path(path, &options->demux, &stage->out));
		if (status == STATUS_INTERRUPTED || stage->out.error)
			break;
	}
	return status;
}

int main(int argc, char **argv)
{
	static const struct argp argp = {
		.options = option_list,
		.parser = parse_option,
		.args_doc = "[FILE|DIR]...",
		.doc = "Split a perf or simpleperf recording, a snapshot directory or a bare dump into "
		       "one byte stream for each trace source, with the records that decoding needs.",
	};
	struct stage stage = { .name = "cs-demux", .writes = WRITES_STREAM, .reads_live = true };
	struct demux_arguments options = { .raw.framing = FRAMING_UNKNOWN };

	stage_parse(&stage, &argp, argc, argv, &options);
	stage_open(&stage);
	options.demux.hook = stage_input_hook(&stage);

	enum status status = run(&stage, &options);

	vec_free(&options.registers);
	vec_free(&options.raw.ids);
	return stage_finish(&stage, status);
}
