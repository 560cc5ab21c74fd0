#include "cmd/stage.h"
#include "print/printer.h"

enum {
	OPTION_ITRACE = 0x100,
	OPTION_NS,
	OPTION_MAPS,
	OPTION_INLINE,
	OPTION_FULL_PATH,
	OPTION_RANGES,
	OPTION_RECORDS,
	OPTION_PACKETS,
	OPTION_JSON,
};

static const struct argp_option options[] = {
	{ NULL, 0, NULL, 0, "Decoded streams, as perf script shows them:", 1 },
	{ "itrace", OPTION_ITRACE, "LETTERS", 0,
	  "What to list: b branches (the default), c calls, r returns, iN every Nth instruction, "
	  "lN with its last N branches, e gaps",
	  0 },
	{ "fields", 'F', "LIST", 0,
	  "What to show, or +FIELD and -FIELD to change the default: comm, pid, tid, cpu, time, "
	  "traceid, period, event, flags, ip, sym, symoff, dso, addr, srcline, brstack, insn, "
	  "disasm; for ranges, end and count",
	  0 },
	{ "ns", OPTION_NS, NULL, 0, "Show times to the nanosecond", 0 },
	{ "show-mmap-events", OPTION_MAPS, NULL, 0, "List each mapping of code too", 0 },
	{ "inline", OPTION_INLINE, NULL, 0, "With srcline, show where the code was inlined", 0 },
	{ "full-source-path", OPTION_FULL_PATH, NULL, 0, "With srcline, show directories too", 0 },
	{ NULL, 0, NULL, 0, "Other views:", 2 },
	{ "ranges", OPTION_RANGES, NULL, 0, "List each range of instructions that ran", 0 },
	{ "records", OPTION_RECORDS, NULL, 0, "List all that a stream holds", 0 },
	{ "packets", OPTION_PACKETS, NULL, 0, "List the packets of undecoded trace", 0 },
	{ "verbose", 'v', NULL, 0, "Show each packet's queue and bytes", 0 },
	{ "json", OPTION_JSON, NULL, 0, "Write any view as JSON Lines", 0 },
	{ 0 },
};

static struct error *check_columns(const struct listing_options *samples)
{
	unsigned named = samples->columns.named;
	unsigned of_ranges = COLUMN_END | COLUMN_COUNT;
	unsigned of_samples =
		COLUMN_PERIOD | COLUMN_EVENT | COLUMN_FLAGS | COLUMN_ADDR | COLUMN_BRSTACK;
	unsigned stray = named & (samples->ranges ? of_samples : of_ranges);
	unsigned shown = columns_apply(&samples->columns, samples->ranges ? 0 : COLUMN_SYM);

	if (stray)
		return error_new("the field %s %s --ranges", column_name(stray),
				 samples->ranges ? "does not go with" : "needs");
	if (named & COLUMN_SYMOFF && !(shown & COLUMN_SYM))
		return error_new("the field symoff needs sym");
	if (named & COLUMN_BRSTACK && !samples->itrace.period)
		return error_new(
			"the field brstack needs instruction samples: try --itrace=i1000il64");
	if ((samples->show_inlined || samples->full_source_path) && !(named & COLUMN_SRCLINE))
		return error_new("--inline and --full-source-path need the field srcline");
	return NULL;
}

static struct error *settle_options(struct printer *printer)
{
	struct listing_options *samples = &printer->samples;
	const struct dump_options *frames = &printer->frames;

	if (printer->lists && (frames->records || frames->packets))
		return error_new("--records and --packets take none of the options for samples");
	if (frames->verbose && !frames->packets && (printer->lists || frames->records))
		return error_new("-v is for packets");
	if (samples->ranges && (samples->itrace.branches || samples->itrace.period))
		return error_new("--ranges lists no samples; of --itrace it takes only e");
	if (!samples->ranges && !samples->itrace.period && !samples->itrace.gaps)
		samples->itrace.branches = true;
	if (samples->columns.named & COLUMN_BRSTACK && !samples->itrace.history)
		samples->itrace.history = DEFAULT_HISTORY;
	samples->itrace.gaps |= samples->json;
	return check_columns(samples);
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
	struct printer *printer = state->input;
	struct listing_options *samples = &printer->samples;
	struct error *error = NULL;

	printer->lists |= key == 'F' || (key >= OPTION_ITRACE && key <= OPTION_RANGES);
	switch (key) {
	case OPTION_ITRACE:
		error = error_within(itrace_parse(argument, "bcrile", &samples->itrace),
				     "--itrace");
		break;
	case 'F':
		error = error_within(columns_parse(argument, &samples->columns), "-F");
		break;
	case OPTION_NS:
		samples->nanoseconds = true;
		break;
	case OPTION_MAPS:
		samples->show_maps = true;
		break;
	case OPTION_INLINE:
		samples->show_inlined = true;
		break;
	case OPTION_FULL_PATH:
		samples->full_source_path = true;
		break;
	case OPTION_RANGES:
		samples->ranges = true;
		break;
	case OPTION_RECORDS:
		printer->frames.records = true;
		break;
	case OPTION_PACKETS:
		printer->frames.packets = true;
		break;
	case 'v':
		printer->frames.verbose = true;
		break;
	case OPTION_JSON:
		samples->json = printer->frames.json = true;
		break;
	case ARGP_KEY_END:
		error = settle_options(printer);
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	if (error_report(error))
		argp_state_help(state, stderr, ARGP_HELP_STD_ERR);
	return 0;
}

int main(int argc, char **argv)
{
	static const struct argp argp = {
		.options = options,
		.parser = parse_option,
		.args_doc = "[STREAM...]",
		.doc = "Show a cs-pipe stream as text: decoded flow as branches, and any other "
		       "stream as its records and packets.",
	};
	struct stage stage = { .name = "cs-print", .writes = WRITES_TEXT };
	struct printer printer = { .out = &stage.out };

	stage_parse(&stage, &argp, argc, argv, &printer);
	stage_open(&stage);

	struct stream_handler handler = printer_handler(&printer);

	return stage_finish(&stage, stage_read(&stage, &handler, &printer));
}
