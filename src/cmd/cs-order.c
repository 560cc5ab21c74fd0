#include "base/pool.h"
#include "base/text.h"
#include "cmd/stage.h"
#include "order/order.h"

/* Beyond this, the merge and not the cutting sets the pace. */
#define MOST_DEFAULT_THREADS 4

enum {
	OPTION_MEMORY = 256,
	OPTION_SPILL_DIR,
	OPTION_WINDOW,
	OPTION_CLOCK
};

static const struct argp_option options[] = {
	{ "jobs", 'j', "N", 0, "Work on N threads (default: one for each CPU, up to 4)", 0 },
	{ "memory", OPTION_MEMORY, "SIZE", 0,
	  "Hold this much trace in memory, and spill the rest (default 128M)", 0 },
	{ "spill-dir", OPTION_SPILL_DIR, "DIR", 0, "Spill to DIR (default $TMPDIR or /tmp)", 0 },
	{ "window", OPTION_WINDOW, "TIME", 0,
	  "Wait no longer than TIME (2s, 50ms) for a quiet CPU; what comes later is out of order, and counted",
	  0 },
	{ "clock", OPTION_CLOCK, "CLOCK", 0,
	  "Take timestamps for perf's counter ('perf'), or leave them as they are ('trace'); by default ('auto') they are converted or fitted to perf's clock",
	  0 },
	{ 0 },
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
	static const char *const clocks[] = {
		[CONVERT_AUTO] = "auto",
		[CONVERT_ALWAYS] = "perf",
		[CONVERT_NEVER] = "trace",
		NULL,
	};
	struct order_options *order = state->input;

	switch (key) {
	case 'j':
		order->threads = stage_count(state, "-j", argument, POOL_MAX_SIZE);
		return 0;
	case OPTION_MEMORY:
		if (!parse_size(argument, &order->memory))
			argp_error(state, "--memory takes a size such as 64M, not '%s'", argument);
		return 0;
	case OPTION_SPILL_DIR:
		order->spill_directory = argument;
		return 0;
	case OPTION_WINDOW:
		if (!parse_time(argument, &order->window))
			argp_error(state, "--window takes a time such as 2s or 50ms, not '%s'",
				   argument);
		return 0;
	case OPTION_CLOCK:
		order->clock = stage_choice(state, "--clock", argument, clocks);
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
		.args_doc = "[FILE...]",
		.doc = "Merge trace sources and sideband by time. Comes between cs-demux and cs-decode.",
	};
	struct stage stage = { .name = "cs-order", .writes = WRITES_STREAM };
	struct order_stage order = {
		.options = { .memory = ORDER_DEFAULT_MEMORY,
			     .window = ORDER_NO_WINDOW,
			     .threads = MIN(pool_cpu_count(), MOST_DEFAULT_THREADS) },
		.out = &stage.out,
	};

	stage_parse(&stage, &argp, argc, argv, &order.options);
	stage_open(&stage);
	stage_overlap_io(&stage, order.options.threads);
	return stage_finish(&stage, stage_read(&stage, &order_handler, &order));
}
