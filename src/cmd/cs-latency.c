/* cs-latency: what each function's calls took, from a symbolized stream. */
#include "base/text.h"
#include "cmd/stage.h"
#include "latency/latency.h"

#define DEFAULT_SLOWEST 10
#define MAX_SLOWEST 1000000

enum {
	OPTION_WEIGHT = 0x100,
	OPTION_SLOWEST,
	OPTION_JSON,
};

static const struct argp_option option_list[] = {
	{ "symbol", 'S', "FUNCTION", 0,
	  "Show only FUNCTION, with a histogram and its slowest calls", 0 },
	{ "slowest", OPTION_SLOWEST, "N", 0, "With -S, list this many calls (default 10)", 0 },
	{ "weight", OPTION_WEIGHT, "WEIGHT", 0,
	  "Rank by instructions, cycles or time; by default, the last of these that the trace gives",
	  0 },
	{ "json", OPTION_JSON, NULL, 0, "Write a line of JSON for each function", 0 },
	{ 0 },
};

struct latency_command {
	struct latency latency;
	bool json, has_slowest;
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
	struct latency_command *command = state->input;
	struct latency_options *options = &command->latency.options;

	switch (key) {
	case 'S':
		if (options->function || !*argument)
			argp_error(state, "-S takes the name of one function");
		options->function = argument;
		return 0;
	case OPTION_SLOWEST:
		if (!parse_number(argument, &options->slowest) || options->slowest > MAX_SLOWEST)
			argp_error(state, "--slowest takes a number up to %d, not '%s'",
				   MAX_SLOWEST, argument);
		command->has_slowest = true;
		return 0;
	case OPTION_WEIGHT:
		options->weight = stage_choice(state, "--weight", argument, weight_names);
		options->has_weight = true;
		return 0;
	case OPTION_JSON:
		command->json = true;
		return 0;
	case ARGP_KEY_END:
		if (command->has_slowest && !options->function)
			argp_error(state, "--slowest needs a function; name one with -S");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

int main(int argc, char **argv)
{
	static const struct argp argp = {
		.options = option_list,
		.parser = parse_option,
		.args_doc = "[STREAM...]",
		.doc = "Show what each function's calls took, and which were the slowest. Comes after cs-symbolize.",
	};
	struct stage stage = { .name = "cs-latency", .writes = WRITES_TEXT };
	struct latency_command command = { .latency.options.slowest = DEFAULT_SLOWEST };
	struct latency *latency = &command.latency;

	stage_parse(&stage, &argp, argc, argv, &command);
	stage_open(&stage);
	latency_init(latency);

	enum status status = stage_read(&stage, &latency_handler, latency);
	enum status finished = error_report(latency_finish(latency));

	if (!finished && command.json)
		latency_write_json(latency, &stage.out);
	else if (!finished)
		latency_write_text(latency, &stage.out);
	if (!status && !latency->rows.count && latency->options.function)
		warn_user(
			"no call of '%s' was seen; without -S, every function that was called is listed",
			latency->options.function);
	latency_free(latency);
	return stage_finish(&stage, status_worse(status, finished));
}
