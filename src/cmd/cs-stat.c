#include "base/pool.h"
#include "cmd/stage.h"
#include "stat/stat.h"

enum {
	OPTION_JSON = 0x100
};

static error_t parse_option(int key, UNUSED char *argument, struct argp_state *state)
{
	if (key != OPTION_JSON)
		return ARGP_ERR_UNKNOWN;
	*(bool *)state->input = true;
	return 0;
}

int main(int argc, char **argv)
{
	static const struct argp_option options[] = {
		{ "json", OPTION_JSON, NULL, 0, "Write one JSON object", 0 },
		{ 0 },
	};
	static const struct argp argp = {
		.options = options,
		.parser = parse_option,
		.args_doc = "[STREAM...]",
		.doc = "Say what cs-pipe streams hold, what was lost, and why.",
	};
	struct stage stage = { .name = "cs-stat", .writes = WRITES_TEXT };
	struct statistics statistics;
	bool json = false;

	stage_parse(&stage, &argp, argc, argv, &json);
	stage_open(&stage);
	stage_overlap_io(&stage, pool_cpu_count() / 2); /* the rest are for decoding */
	statistics_init(&statistics);

	enum status status = stage_read(&stage, &statistics_handler, &statistics);

	if (json)
		statistics_write_json(&statistics, status, &stage.out);
	else if (statistics.streams)
		statistics_write_text(&statistics, status, &stage.out);
	statistics_free(&statistics);
	return stage_finish(&stage, status);
}
