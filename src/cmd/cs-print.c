#include "cmd/stage.h"
#include "print/printer.h"

/* Those up to OPTION_RANGES ask for a listing. */
enum {
	OPTION_ITRACE = 0x100,
	OPTION_INSN_TRACE,
	OPTION_CALL_TRACE,
	OPTION_CALL_RET_TRACE,
	OPTION_NS,
	OPTION_RELTIME,
	OPTION_DELTATIME,
	OPTION_HEADER,
	OPTION_MAPS,
	OPTION_TASKS,
	OPTION_SWITCHES,
	OPTION_INLINE,
	OPTION_FULL_PATH,
	OPTION_RANGES,
	OPTION_RECORDS,
	OPTION_PACKETS,
	OPTION_JSON,
};

static const struct argp_option options[] = {
	{ NULL, 0, NULL, 0, "Decoded streams, as perf script shows them:", 1 },
	{ "itrace", OPTION_ITRACE, "LETTERS", OPTION_ARG_OPTIONAL,
	  "What to list: b branches (the default), c calls, r returns, iN every Nth instruction, "
	  "lN with its last N branches, gN with its call chain, e gaps",
	  0 },
	{ "fields", 'F', "LIST", 0,
	  "What to show, or +FIELD and -FIELD to change the default: comm, pid, tid, cpu, time, "
	  "timestamp, traceid, period, event, flags, callindent, ip, sym, function, symoff, dso, "
	  "dsoff, addr, srcline, brstack, brstacksym, brstackoff, brstackinsn, insnlen, insn, "
	  "disasm, ipc, srccode; for ranges, end and count",
	  0 },
	{ "insn-trace", OPTION_INSN_TRACE, "raw|disasm", OPTION_ARG_OPTIONAL,
	  "List every instruction", 0 },
	{ "call-trace", OPTION_CALL_TRACE, NULL, 0, "List calls, indented by their depth", 0 },
	{ "call-ret-trace", OPTION_CALL_RET_TRACE, NULL, 0, "The same, with returns", 0 },
	{ "ns", OPTION_NS, NULL, 0, "Show times to the nanosecond", 0 },
	{ "reltime", OPTION_RELTIME, NULL, 0, "Count times from the first line", 0 },
	{ "deltatime", OPTION_DELTATIME, NULL, 0, "Count each time from the line before", 0 },
	{ "header", OPTION_HEADER, NULL, 0, "Begin with the machine that was recorded", 0 },
	{ "show-mmap-events", OPTION_MAPS, NULL, 0, "List each mapping of code too", 0 },
	{ "show-task-events", OPTION_TASKS, NULL, 0, "List each fork, name and exit too", 0 },
	{ "show-switch-events", OPTION_SWITCHES, NULL, 0, "List each context switch too", 0 },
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
	unsigned of_instructions = COLUMNS_OF_HISTORY | COLUMN_BRSTACKINSN;
	unsigned of_samples = COLUMN_PERIOD | COLUMN_EVENT | COLUMN_FLAGS | COLUMN_CALLINDENT |
			      COLUMN_ADDR | of_instructions;
	unsigned stray = named & (samples->ranges ? of_samples : COLUMNS_OF_RANGES);
	unsigned shown = columns_apply(&samples->columns, samples->ranges ? 0 : COLUMN_SYM);

	if (stray)
		return error_new("the field %s %s --ranges", column_name(stray),
				 samples->ranges ? "does not go with" : "needs");
	if (named & COLUMN_SYMOFF && !(shown & (COLUMN_SYM | COLUMN_FUNCTION)))
		return error_new("the field symoff needs sym");
	if (named & of_instructions && !samples->itrace.period)
		return error_new("the field %s needs instruction samples: try --itrace=i1000il64",
				 column_name(named & of_instructions));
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
	if (samples->columns.named & (COLUMNS_OF_HISTORY | COLUMN_BRSTACKINSN) &&
	    !samples->itrace.history)
		samples->itrace.history = DEFAULT_HISTORY;
	samples->itrace.gaps |= samples->json;
	return check_columns(samples);
}

/* T and Z choose a clock, which cs-script passes on to cs-order. */
#define LETTERS "bcrilgeTZ"

/* An option that stands for --itrace=LETTERS -F FIELDS --ns. */
static struct error *take_view(struct listing_options *samples, const char *letters,
			       const char *fields)
{
	samples->nanoseconds = true;
	return itrace_parse(letters, LETTERS, &samples->itrace)
		       ?: columns_parse(fields, &samples->columns);
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
	static const char *const code_forms[] = { "raw", "disasm", NULL };
	struct printer *printer = state->input;
	struct listing_options *samples = &printer->samples;
	struct error *error = NULL;

	printer->lists |= key == 'F' || (key >= OPTION_ITRACE && key <= OPTION_RANGES);
	switch (key) {
	case OPTION_ITRACE:
		error = error_within(itrace_parse(argument ?: "b", LETTERS, &samples->itrace),
				     "--itrace");
		break;
	case OPTION_INSN_TRACE:
		error = take_view(samples, "i1",
				  stage_choice(state, "--insn-trace", argument ?: "raw", code_forms)
					  ? "-period,-event,+disasm"
					  : "-period,-event,+insn");
		break;
	case OPTION_CALL_TRACE:
		error = take_view(samples, "ce", "-period,-event,-ip,-addr,+callindent");
		break;
	case OPTION_CALL_RET_TRACE:
		error = take_view(samples, "cre", "-period,-event,-ip,-addr,+flags,+callindent");
		break;
	case OPTION_RELTIME:
	case OPTION_DELTATIME:
		samples->time_origin = key == OPTION_RELTIME ? TIME_FROM_FIRST : TIME_FROM_PREVIOUS;
		break;
	case OPTION_HEADER:
		samples->show_header = true;
		break;
	case OPTION_TASKS:
		samples->show_tasks = true;
		break;
	case OPTION_SWITCHES:
		samples->show_switches = true;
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
