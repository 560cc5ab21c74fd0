/* cs-annotate: a function's instructions and source lines, with exact counts. */
#include "annotate/annotation.h"
#include "cmd/stage.h"

enum {
	OPTION_BINARY = 0x100,
	OPTION_JSON,
};

struct annotate_options {
	struct annotation annotation;
	bool json;
};

static const struct argp_option option_list[] = {
	{ "symbol", 'S', "FUNCTION", 0,
	  "The function to show; repeat it for more. By default, the busiest", 0 },
	{ "binary", OPTION_BINARY, "NAME", 0,
	  "Only in this binary, by its path, base name or build ID", 0 },
	{ "json", OPTION_JSON, NULL, 0, "Write a line of JSON for each instruction", 0 },
	{ 0 },
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
	struct annotate_options *options = state->input;

	switch (key) {
	case 'S':
		vec_push(&options->annotation.wanted, (struct wanted_function){ .name = argument });
		return 0;
	case OPTION_BINARY:
		options->annotation.binary = argument;
		return 0;
	case OPTION_JSON:
		options->json = true;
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
		.doc = "Show a function's instructions and source lines, with how often each ran, how "
		       "often each branch was taken, and their cycles. Comes after cs-symbolize.",
	};
	struct stage stage = { .name = "cs-annotate", .writes = WRITES_TEXT };
	struct annotate_options options = { 0 };

	stage_parse(&stage, &argp, argc, argv, &options);
	stage_open(&stage);

	enum status status = stage_read(&stage, &annotation_reading, &options.annotation);
	struct error *error = annotation_write(&options.annotation, &stage.out, options.json);

	/* After bad input, that is why a function is missing. */
	if (status)
		error_free(error);
	else
		status = error_report(error);
	annotation_free(&options.annotation);
	return stage_finish(&stage, status);
}
