/* cs-filter: the part of a stream that meets every option. */
#include "base/text.h"
#include "cmd/stage.h"
#include "filter/filter.h"

enum {
	OPTION_PID = 0x100,
	OPTION_TID,
	OPTION_TIME,
	OPTION_USER,
	OPTION_KERNEL,
	OPTION_CALL,
	OPTION_LAST,
};

static const struct argp_option options[] = {
	{ "cpu", 'C', "LIST", 0, "Keep these CPUs, such as 0,4-7; works before cs-decode too", 0 },
	{ "pid", OPTION_PID, "LIST", 0, "Keep these processes", 0 },
	{ "tid", OPTION_TID, "LIST", 0, "Keep these threads", 0 },
	{ "comms", 'c', "LIST", 0, "Keep threads with these names", 0 },
	{ "time", OPTION_TIME, "START,STOP", 0,
	  "Keep this time, in seconds; either end may be left out", 0 },
	{ "dsos", 'd', "LIST", 0, "Keep these binaries, by path, file name or build ID", 0 },
	{ "binary", 'd', NULL, OPTION_ALIAS, NULL, 0 },
	{ "symbols", 'S', "LIST", 0, "Keep these functions; needs cs-symbolize", 0 },
	{ "call", OPTION_CALL, "FUNCTION:N", 0,
	  "Keep the Nth call of a function, or without :N every call, with all beneath it", 0 },
	{ "user", OPTION_USER, NULL, 0, "Keep user code", 0 },
	{ "kernel", OPTION_KERNEL, NULL, 0, "Keep kernel code", 0 },
	{ "last", OPTION_LAST, "N", 0, "Of what is left, keep each thread's last N branches", 0 },
	{ 0 },
};

static bool parse_last(const char *text, uint32_t *last)
{
	uint64_t count;

	if (!parse_number(text, &count) || !count || count > UINT32_MAX)
		return false;
	*last = (uint32_t)count;
	return true;
}

static error_t expect(struct argp_state *state, bool parsed, const char *text, const char *what)
{
	if (!parsed)
		argp_error(state, "'%s' is not %s", text, what);
	return 0;
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	static const char numbers[] = "a list of numbers, such as 1,4-7",
			  names[] = "a list of names";
	struct criteria *criteria = state->input;

	switch (key) {
	case 'C':
		return expect(state, parse_numbers(text, &criteria->cpus), text, numbers);
	case OPTION_PID:
		return expect(state, parse_numbers(text, &criteria->pids), text, numbers);
	case OPTION_TID:
		return expect(state, parse_numbers(text, &criteria->tids), text, numbers);
	case 'c':
		return expect(state, parse_names(text, &criteria->comms), text, names);
	case 'd':
		return expect(state, parse_names(text, &criteria->binaries), text, names);
	case 'S':
		return expect(state, parse_names(text, &criteria->symbols), text, names);
	case OPTION_CALL:
		return expect(state, parse_calls(text, &criteria->calls), text,
			      "a list of calls, such as request:38");
	case OPTION_TIME:
		return expect(state, parse_times(text, &criteria->times), text,
			      "a span of time, such as 12.5,12.75");
	case OPTION_LAST:
		return expect(state, parse_last(text, &criteria->last), text,
			      "a number of branches, from 1 to 4294967295");
	case OPTION_USER:
		criteria->user = true;
		return 0;
	case OPTION_KERNEL:
		criteria->kernel = true;
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

int main(int argc, char **argv)
{
	static const struct argp argp = {
		.options = options,
		.parser = parse_option,
		.args_doc = "[STREAM...]",
		.doc = "Keep the part of a cs-pipe stream that meets every option. What is removed "
		       "becomes a gap.",
	};
	struct stage stage = { .name = "cs-filter", .writes = WRITES_STREAM };
	struct filter filter = { .out = &stage.out };

	stage_parse(&stage, &argp, argc, argv, &filter.criteria);
	stage_open(&stage);

	struct stream_handler handler = filter_handler(&filter);
	enum status status = stage_read(&stage, &handler, &filter);

	filter_finish(&filter, status_is_complete(status));
	return stage_finish(&stage, status);
}
