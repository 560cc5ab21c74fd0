#include "base/pool.h"
#include "cmd/finding.h"
#include "cmd/stage.h"
#include "decode/decode.h"

/* A batch seldom has more jobs. */
#define MOST_DEFAULT_THREADS 12

enum {
	OPTION_ENGINE = 256,
	OPTION_STRICT,
	OPTION_MAX_BLOCKS
};

static const struct argp_option options[] = {
	{ "jobs", 'j', "N", 0, "Decode on N threads (default: one for each CPU, up to 12)", 0 },
	{ "engine", OPTION_ENGINE, "ENGINE", 0,
	  "'cached' (default); 'opencsd', the reference; or 'verify', which runs both and compares",
	  0 },
	{ "strict", OPTION_STRICT, NULL, 0, "Exit with status 3 if any trace was lost", 0 },
	{ "max-blocks", OPTION_MAX_BLOCKS, "N", 0,
	  "Forget all blocks of code once more than N are known (default 524288)", 0 },
	{ "verbose", 'v', NULL, 0, "Report the share of trace that the cached engine handled", 0 },
	{ 0 },
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
	static const char *const engines[] = {
		[ENGINE_CACHED] = "cached",
		[ENGINE_OPENCSD] = "opencsd",
		[ENGINE_VERIFY] = "verify",
		NULL,
	};
	struct decode_options *decode = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &decode->finding;
		return 0;
	case 'j':
		decode->threads = stage_count(state, "-j", argument, POOL_MAX_SIZE);
		return 0;
	case OPTION_ENGINE:
		decode->engine = stage_choice(state, "--engine", argument, engines);
		return 0;
	case OPTION_STRICT:
		decode->strict = true;
		return 0;
	case OPTION_MAX_BLOCKS:
		decode->max_blocks = stage_count(state, "--max-blocks", argument, MAX_BLOCKS / 2);
		return 0;
	case 'v':
		decode->verbose = true;
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

int main(int argc, char **argv)
{
	const struct argp argp = {
		.options = options,
		.parser = parse_option,
		.children = (const struct argp_child[]){ { .argp = &finding_argp }, { 0 } },
		.args_doc = "[FILE...]",
		.doc = "Decode ordered trace into the instructions that ran. Comes after cs-order.",
	};
	struct stage stage = { .name = "cs-decode", .writes = WRITES_STREAM };
	struct decode_stage decode = {
		.options = { .threads = MIN(pool_cpu_count(), MOST_DEFAULT_THREADS),
			     .max_blocks = DECODE_DEFAULT_BLOCKS },
		.out = &stage.out,
	};

	stage_parse(&stage, &argp, argc, argv, &decode.options);
	stage_open(&stage);
	stage_overlap_io(&stage, decode.options.threads);

	enum status status = stage_read(&stage, &decode_handler, &decode);

	vec_free(&decode.options.finding.images);
	return stage_finish(&stage, status);
}
