/* cs-calls: call stacks from a symbolized stream. */
#include "base/text.h"
#include "calls/calls.h"
#include "cmd/stage.h"

enum {
	OPTION_FORMAT = 0x100,
	OPTION_WEIGHT,
	OPTION_CLOCK,
	OPTION_INLINE,
	OPTION_TAIL_CALLS,
	OPTION_MAX_DEPTH,
	OPTION_MIN_DURATION,
	OPTION_JSON,
};

static const struct argp_option option_list[] = {
	{ "format", OPTION_FORMAT, "FORMAT", 0,
	  "tree (the default), backtrace, folded, flamegraph (SVG), timeline (Trace Event JSON) or "
	  "perfetto",
	  0 },
	{ "weight", OPTION_WEIGHT, "WEIGHT", 0,
	  "What folded stacks and a flame graph count: instructions (the default), cycles or time",
	  0 },
	{ "clock", OPTION_CLOCK, "CLOCK", 0,
	  "What a timeline counts: auto (the default), time, cycles or instructions", 0 },
	{ "inline", OPTION_INLINE, NULL, 0,
	  "Give inlined functions frames; needs cs-symbolize --lines", 0 },
	{ "tail-calls", OPTION_TAIL_CALLS, NULL, 0,
	  "Keep a function on the stack beneath the one that it jumps to", 0 },
	{ "max-depth", OPTION_MAX_DEPTH, "N", 0, "Show no stack deeper than N frames", 0 },
	{ "min-duration", OPTION_MIN_DURATION, "TIME", 0,
	  "Leave shorter calls, such as 10us, out of a timeline; by default, as many as a viewer "
	  "needs",
	  0 },
	{ "json", OPTION_JSON, NULL, 0, "Write a backtrace as a line of JSON for each thread", 0 },
	{ 0 },
};

struct calls_command {
	struct stage stage;
	struct calls calls;
	bool has_weight, has_clock;
};

static void check_options(struct argp_state *state, struct calls_command *command)
{
	struct calls *calls = &command->calls;
	bool is_timeline = calls->format->is_timeline;

	if (!is_timeline && (command->has_clock || calls->has_min_duration))
		argp_error(state, "%s applies only to --format=timeline and perfetto",
			   command->has_clock ? "--clock" : "--min-duration");
	if (command->has_weight && calls->format != &calls_folded &&
	    calls->format != &calls_flame_graph)
		argp_error(state, "--weight applies only to --format=folded and flamegraph%s",
			   is_timeline ? "; a timeline takes --clock" : "");
	if (calls->json && calls->format != &calls_backtrace)
		argp_error(state, "--json applies only to --format=backtrace");
	if (is_timeline && !command->has_clock) {
		calls->weight = WEIGHT_TIME;
		calls->falls_back = true;
	}
	/*
	 * A backtrace takes inlined functions from its addresses' lines, and shows all that led to
	 * it.
	 */
	if (calls->format == &calls_backtrace) {
		calls->inlined = false;
		calls->tail_calls = true;
	}
	if (calls->format == &calls_perfetto)
		command->stage.writes = WRITES_BINARY;
}

static void choose_clock(struct argp_state *state, struct calls_command *command, const char *name)
{
	static const char *const names[] = { "instructions", "cycles", "time", "auto", NULL };
	unsigned clock = stage_choice(state, "--clock", name, names);

	command->has_clock = clock <= WEIGHT_TIME;
	if (command->has_clock)
		command->calls.weight = clock;
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
	static const char *const format_names[] = { "tree",	"backtrace", "folded", "flamegraph",
						    "timeline", "perfetto",  NULL };
	static const struct calls_format *const formats[] = { &calls_tree,     &calls_backtrace,
							      &calls_folded,   &calls_flame_graph,
							      &calls_timeline, &calls_perfetto };
	struct calls_command *command = state->input;
	struct calls *calls = &command->calls;
	uint64_t depth = 0;

	switch (key) {
	case OPTION_FORMAT:
		calls->format = formats[stage_choice(state, "--format", argument, format_names)];
		return 0;
	case OPTION_WEIGHT:
		calls->weight = stage_choice(state, "--weight", argument, weight_names);
		command->has_weight = true;
		return 0;
	case OPTION_CLOCK:
		choose_clock(state, command, argument);
		return 0;
	case OPTION_INLINE:
		calls->inlined = true;
		return 0;
	case OPTION_TAIL_CALLS:
		calls->tail_calls = true;
		return 0;
	case OPTION_MAX_DEPTH:
		if (!parse_number(argument, &depth) || !depth)
			argp_error(state, "'%s' is not a number of frames, from 1", argument);
		calls->max_depth = depth;
		return 0;
	case OPTION_MIN_DURATION:
		if (!parse_time(argument, &calls->min_duration))
			argp_error(state, "'%s' is not a time, such as 10us", argument);
		calls->has_min_duration = true;
		return 0;
	case OPTION_JSON:
		calls->json = true;
		return 0;
	case ARGP_KEY_END:
		check_options(state, command);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp argp = {
	.options = option_list,
	.parser = parse_option,
	.args_doc = "[STREAM...]",
	.doc = "Rebuild each thread's call stack from a symbolized stream.",
};

int main(int argc, char **argv)
{
	struct calls_command command = {
		.stage = { .name = "cs-calls", .writes = WRITES_TEXT },
		.calls = { .format = &calls_tree,
			   .max_depth = SIZE_MAX,
			   .out = &command.stage.out },
	};

	stage_parse(&command.stage, &argp, argc, argv, &command);
	stage_open(&command.stage);
	calls_start(&command.calls);

	struct stream_handler handler = calls_reading(&command.calls);
	enum status status = stage_read(&command.stage, &handler, &command.calls);

	calls_finish(&command.calls);
	return stage_finish(&command.stage, status);
}
