/* cs-inject: perf.data with samples, from decoded streams. */
#include <unistd.h>

#include "cmd/stage.h"
#include "inject/inject.h"

#define DEFAULT_ITRACE "i"

enum {
	OPTION_ITRACE = 0x100,
	OPTION_STRIP,
};

struct settings {
	struct stage stage;
	struct itrace itrace;
	char *input;
};

static const struct argp_option options[] = {
	{ "itrace", OPTION_ITRACE, "LETTERS", 0,
	  "The samples to make: iN every Nth instruction (the default, with N = 100000), lN with "
	  "its last N branches, gN with a call chain of N frames; b branches, c calls, r returns; "
	  "e gaps",
	  0 },
	{ "input", 'i', "STREAM", 0, "Read this stream", 0 },
	{ "strip", OPTION_STRIP, NULL, 0, "Leave out the trace itself, as is always done", 0 },
	{ "build-ids", 'b', NULL, 0, "Write build IDs, as is always done", 0 },
	{ "force", 'f', NULL, 0, "Read input that belongs to anyone, as is always done", 0 },
	{ 0 },
};

static void set_itrace(struct argp_state *state, const char *letters)
{
	struct settings *settings = state->input;
	struct error *error = itrace_parse(letters, "bcrilge", &settings->itrace);

	if (error_report(error_within(error, "--itrace")))
		argp_state_help(state, stderr, ARGP_HELP_STD_ERR);
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
	struct settings *settings = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		set_itrace(state, DEFAULT_ITRACE);
		return 0;
	case OPTION_ITRACE:
		set_itrace(state, argument);
		return 0;
	case 'i':
		settings->input = argument;
		return 0;
	case OPTION_STRIP:
	case 'b':
	case 'f':
		return 0;
	case ARGP_KEY_END:
		if (settings->input && settings->stage.input_count)
			argp_error(state, "name the input with -i or without, not both");
		if (settings->input) {
			settings->stage.inputs = &settings->input;
			settings->stage.input_count = 1;
		}
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

/* As with perf inject, stdout gets the pipe form even where it is a file. */
static bool is_piped(const struct stage *stage)
{
	return !stage->output_path || strcmp(stage->output_path, "-") == 0 || stage->compress ||
	       lseek(stage->out.fd, 0, SEEK_CUR) < 0;
}

int main(int argc, char **argv)
{
	static const struct argp argp = {
		.options = options,
		.parser = parse_option,
		.args_doc = "[STREAM...]",
		.doc = "Turn decoded flow into perf.data with samples, as perf inject does: in file "
		       "form with -o, and otherwise in pipe form.",
	};
	struct settings settings = { .stage = { .name = "cs-inject", .writes = WRITES_BINARY } };
	struct stage *stage = &settings.stage;
	struct injector injector;

	stage_parse(stage, &argp, argc, argv, &settings);
	stage_open(stage);
	injector_init(&injector, &settings.itrace, &stage->out, is_piped(stage));

	enum status status = stage_read(stage, &injector_reading, &injector);

	return stage_finish(stage, status_worse(status, error_report(injector_finish(&injector))));
}
