/* cs-profile: exact counts from decoded streams. */
#include <sys/stat.h>

#include "cmd/stage.h"
#include "profile/input.h"
#include "profile/output.h"

enum {
	OPTION_FORMAT = 0x100,
	OPTION_BINARY,
	OPTION_BASE,
	OPTION_RANGES,
};

struct profile_options {
	struct stage stage;
	struct profile_request request;
	const char *autofdo_option; /* one that was given */
};

static const struct argp_option option_list[] = {
	{ "format", OPTION_FORMAT, "FORMAT", 0,
	  "top (the default), autofdo, bolt, llvm-profgen, lcov, or partial, which cs-profile reads back",
	  0 },
	{ "binary", OPTION_BINARY, "PATH", 0, "Only this binary, by its recorded path or build ID",
	  0 },
	{ "base", OPTION_BASE, "BASE", 0,
	  "What autofdo's addresses count from: file (the default), or load, for autofdo 0.19", 0 },
	{ "ranges", OPTION_RANGES, "END", 0,
	  "Where autofdo's ranges end: at taken branches (taken, the default), or at every branch, as simpleperf's do (every)",
	  0 },
	{ 0 },
};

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
	case ARGP_KEY_END:
		if (options->autofdo_option && request->format != FORMAT_AUTOFDO)
			argp_error(state, "%s applies only to --format=autofdo",
				   options->autofdo_option);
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
	       "\vtop needs cs-symbolize before it, and lcov needs cs-symbolize --lines.",
};

static bool is_directory(const char *path)
{
	struct stat status;

	return !stat(path, &status) && S_ISDIR(status.st_mode);
}

static bool writes_directory(const char *path, const struct profile_request *request)
{
	if (!path || !*path || strcmp(path, "-") == 0)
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

static enum status read_inputs(struct stage *stage, struct profile *profile,
			       const struct profile_request *request)
{
	enum profile_format format = request->format;
	struct profile_input input = {
		.profile = profile,
		.needs = (format == FORMAT_TOP ? STAGE_SYMBOLIZE : 0U) |
			 (format == FORMAT_LCOV ? STAGE_LINES : 0U),
		.binary = request->binary,
		.wants_segments = profile_needs_segments(request),
		.wants_lines = format == FORMAT_LCOV || format == FORMAT_PARTIAL,
	};

	return stage_read(stage, &profile_reading, &input);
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
	struct profile profile;
	enum status status = STATUS_DONE;

	stage_parse(stage, &argp, argc, argv, &options);
	open_output(stage, request);
	profile_init(&profile);
	request->status = read_inputs(stage, &profile, request);
	profile_sort(&profile);
	if (stage->writes != WRITES_FILES)
		status = error_report(profile_write(&stage->out, &profile, request));
	else if (status_is_complete(request->status))
		status = profile_write_each(stage->output_path, stage->compress, &profile, request);
	profile_free(&profile);
	return stage_finish(stage, status_worse(request->status, status));
}
