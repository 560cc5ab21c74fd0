/* cs-diff: where two symbolized streams part ways, and what each spent where. */
#include "cmd/stage.h"
#include "diff/diff.h"

/* As diff(1)'s. Statuses 3 and 130 of earlier stages are passed on. */
enum {
	DIFF_ALIKE = 0,
	DIFF_DIFFERENT = 1,
	DIFF_TROUBLE = 2,
};

enum {
	OPTION_WEIGHT = 0x100,
	OPTION_JSON,
};

static const struct argp_option option_list[] = {
	{ "weight", OPTION_WEIGHT, "WEIGHT", 0,
	  "Compare and rank by instructions (the default), cycles or time", 0 },
	{ "json", OPTION_JSON, NULL, 0,
	  "Write a line of JSON for each divergence and each function", 0 },
	{ 0 },
};

struct diff_command {
	struct stage stage;
	struct diff diff;
	bool json;
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
	struct diff_command *command = state->input;
	char **inputs = command->stage.inputs;

	switch (key) {
	case OPTION_WEIGHT:
		command->diff.weight = stage_choice(state, "--weight", argument, weight_names);
		return 0;
	case OPTION_JSON:
		command->json = true;
		return 0;
	case ARGP_KEY_END:
		if (command->stage.input_count != 2)
			argp_error(state, "name two streams");
		else if (strcmp(inputs[0], "-") == 0 && strcmp(inputs[1], "-") == 0)
			argp_error(state, "only one stream can be standard input");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static enum status read_runs(struct stage *stage, struct diff *diff)
{
	char **inputs = stage->inputs;
	enum status status = STATUS_DONE;

	stage->input_count = 1;
	for (unsigned run = 0; run < 2 && status_is_complete(status); run++) {
		stage->inputs = inputs + run;
		diff_begin_run(diff, run);
		status = status_worse(status, stage_read(stage, &diff_handler, diff));
	}
	return status_is_complete(status) ? status_worse(status, error_report(diff_finish(diff)))
					  : status;
}

int main(int argc, char **argv)
{
	static const struct argp argp = {
		.options = option_list,
		.parser = parse_option,
		.args_doc = "A B",
		.doc = "Show where two calls or runs part ways, and what each spent where. Comes after cs-symbolize.",
	};
	struct diff_command command = { .stage = { .name = "cs-diff", .writes = WRITES_TEXT } };
	struct diff *diff = &command.diff;

	stage_parse(&command.stage, &argp, argc, argv, &command);
	stage_open(&command.stage);
	diff->all_weights = command.json || diff->weight != WEIGHT_INSTRUCTIONS;
	diff_init(diff);

	enum status status = read_runs(&command.stage, diff);
	bool differs = diff_found_any(diff);

	/* A part of a run differs from the whole of it, so after a failure nothing is reported. */
	if (status_is_complete(status) && command.json)
		diff_write_json(diff, &command.stage.out);
	else if (status_is_complete(status))
		diff_write_text(diff, &command.stage.out);
	diff_free(diff);

	int result = stage_finish(&command.stage, status);

	return result == STATUS_FAILED ? DIFF_TROUBLE : result ?: differs ? DIFF_DIFFERENT : DIFF_ALIKE;
}
