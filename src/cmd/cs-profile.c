/* cs-profile: exact counts from decoded streams. */
#include <sys/stat.h>

#include "cmd/stage.h"
#include "profile/contexts.h"
#include "profile/folder.h"
#include "profile/input.h"

enum {
	OPTION_FORMAT = 0x100,
	OPTION_BINARY,
	OPTION_BASE,
	OPTION_RANGES,
	OPTION_WEIGHT,
	OPTION_JSON,
};

struct profile_options {
	struct stage stage;
	struct profile_request request;
	enum weight weight;
	const char *autofdo_option; /* one that was given */
};

static const struct argp_option option_list[] = {
	{ "format", OPTION_FORMAT, "FORMAT", 0,
	  "top (the default), autofdo, bolt, llvm-profgen, llvm-profgen-cs, lcov, or partial, which cs-profile reads back",
	  0 },
	{ "binary", OPTION_BINARY, "NAME", 0,
	  "Only this binary, by its path, base name or build ID", 0 },
	{ "base", OPTION_BASE, "BASE", 0,
	  "What autofdo's addresses count from: file (the default), or load, for autofdo 0.19", 0 },
	{ "ranges", OPTION_RANGES, "END", 0,
	  "Where autofdo's ranges end: at taken branches (taken, the default), or at every branch, as simpleperf's do (every)",
	  0 },
	{ "weight", OPTION_WEIGHT, "WEIGHT", 0,
	  "What top and partial count: instructions (the default), cycles or time", 0 },
	{ "json", OPTION_JSON, NULL, 0, "Write top as JSON Lines", 0 },
	{ 0 },
};

static void check_options(struct argp_state *state, const struct profile_options *options)
{
	enum profile_format format = options->request.format;

	if (options->autofdo_option && format != FORMAT_AUTOFDO)
		argp_error(state, "%s applies only to --format=autofdo", options->autofdo_option);
	if (options->weight && format != FORMAT_TOP && format != FORMAT_PARTIAL)
		argp_error(state, "--weight applies only to --format=top and partial");
	if (options->request.json && format != FORMAT_TOP)
		argp_error(state, "--json applies only to --format=top");
	if (format == FORMAT_CONTEXTS && !options->request.binary)
		argp_error(state, "--format=llvm-profgen-cs needs --binary");
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
	static const char *const bases[] = { [BASE_FILE] = "file", [BASE_LOAD] = "load", NULL };
	static const char *const range_ends[] = { "taken", "every", NULL };
	struct profile_options *options = state->input;
	struct profile_request *request = &options->request;

	switch (key) {
	case OPTION_FORMAT:
		request->format = stage_choice(state, "--format", argument, profile_format_names);
		return 0;
	case OPTION_BINARY:
		if (request->binary)
			argp_error(state, "--binary takes one binary; -o DIR writes them all");
		request->binary = argument;
		return 0;
	case OPTION_BASE:
		request->base = stage_choice(state, "--base", argument, bases);
		options->autofdo_option = "--base";
		return 0;
	case OPTION_RANGES:
		request->at_every_branch = stage_choice(state, "--ranges", argument, range_ends);
		options->autofdo_option = "--ranges";
		return 0;
	case OPTION_WEIGHT:
		options->weight = stage_choice(state, "--weight", argument, weight_names);
		return 0;
	case OPTION_JSON:
		request->json = true;
		return 0;
	case ARGP_KEY_END:
		check_options(state, options);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp argp = {
	.options = option_list,
	.parser = parse_option,
	.args_doc = "[STREAM...]",
	.doc = "Count exactly what ran, and add up any number of streams and partial profiles."
	       "\vtop and llvm-profgen-cs need cs-symbolize before them, and lcov needs cs-symbolize --lines.",
};

static bool is_directory(const char *path)
{
	struct stat status;

	return !stat(path, &status) && S_ISDIR(status.st_mode);
}

static bool writes_directory(const char *path, const struct profile_request *request)
{
	if (!path || !*path || request->format == FORMAT_CONTEXTS || strcmp(path, "-") == 0)
		return false;
	return is_directory(path) || path[strlen(path) - 1] == '/' ||
	       (profile_format_is_single(request->format) && !request->binary);
}

static void open_output(struct stage *stage, const struct profile_request *request)
{
	const char *path = stage->output_path;

	if (!writes_directory(path, request))
		stage->writes = request->format == FORMAT_PARTIAL ? WRITES_BINARY : WRITES_TEXT;
	else if (!is_directory(path) && mkdir(path, 0777))
		exit((int)error_report(error_system("cannot make the directory %s", path)));
	stage_open(stage);
}

static enum status write_contexts(struct stage *stage, const char *binary)
{
	struct context_profile profile = { .choice.name = binary, .out = &stage->out };
	enum status status = stage_read(stage, &context_reading, &profile);

	if (!status && !profile.choice.path)
		status = error_report(error_new("no code of %s ran", binary));
	context_profile_free(&profile);
	return status;
}

static enum status write_counts(struct stage *stage, struct profile_request *request,
				enum weight weight)
{
	struct profile profile;
	struct profile_input input = { &profile, request, .reads_files = true };
	struct error *error = NULL;

	profile_init(&profile);
	profile.weight = weight;
	request->status = stage_read(stage, &profile_reading, &input);
	request->status = status_worse(request->status, profile_report_losses(&profile, request));
	profile_sort(&profile);
	if (stage->writes != WRITES_FILES)
		error = profile_write(&stage->out, &profile, request);
	else if (status_is_complete(request->status))
		error = profile_write_folder(stage->output_path, stage->compress, &profile,
					     request);
	profile_free(&profile);
	return status_worse(request->status, error_report(error));
}

int main(int argc, char **argv)
{
	struct profile_options options = {
		.stage = { .name = "cs-profile",
			   .writes = WRITES_FILES,
			   .output_help =
				   "Write to a file; or to a directory, with a file for each binary" },
	};
	struct stage *stage = &options.stage;
	struct profile_request *request = &options.request;

	stage_parse(stage, &argp, argc, argv, &options);
	open_output(stage, request);
	return stage_finish(stage, request->format == FORMAT_CONTEXTS
					   ? write_contexts(stage, request->binary)
					   : write_counts(stage, request, options.weight));
}
