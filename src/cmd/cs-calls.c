/* cs-calls: call stacks from a symbolized stream. */
#include "calls/calls.h"
#include "cmd/stage.h"

enum {
	OPTION_FORMAT = 0x100,
	OPTION_CLOCK
};

static const struct argp_option option_list[] = {
	{ "format", OPTION_FORMAT, "FORMAT", 0,
	  "tree (the default), folded for flame graphs, or timeline for Perfetto and speedscope",
	  0 },
	{ "clock", OPTION_CLOCK, "CLOCK", 0,
	  "What a timeline counts: auto (the default), time or instructions", 0 },
	{ 0 },
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
	static const char *const format_names[] = { "tree", "folded", "timeline", NULL };
	static const struct calls_format *const formats[] = { &calls_tree, &calls_folded,
							      &calls_timeline };
	static const char *const clock_names[] = { "auto", "time", "instructions", NULL };
	struct calls *calls = state->input;

	switch (key) {
	case OPTION_FORMAT:
		calls->format = formats[stage_choice(state, "--format", argument, format_names)];
		return 0;
	case OPTION_CLOCK:
		calls->clock = stage_choice(state, "--clock", argument, clock_names);
		return 0;
	case ARGP_KEY_END:
		if (calls->clock != CLOCK_AUTO && calls->format != &calls_timeline)
			argp_error(state, "--clock applies only to --format=timeline");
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
	struct stage stage = { .name = "cs-calls", .writes = WRITES_TEXT };
	struct calls calls = { .format = &calls_tree, .out = &stage.out };

	stage_parse(&stage, &argp, argc, argv, &calls);
	stage_open(&stage);
	calls_start(&calls);

	enum status status = stage_read(&stage, &calls_reading, &calls);

	calls_finish(&calls);
	return stage_finish(&stage, status);
}
