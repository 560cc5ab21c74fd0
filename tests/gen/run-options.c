#include "run.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

enum {
	MAX_CPU = 65535,
	MAX_SINK_SOURCES = FIRST_RESERVED_TRACE_ID - 1
};

__attribute__((noreturn)) static void usage(void)
{
	fputs("usage: rec-run [OPTIONS] -o NAME -- PROGRAM [ARGS] [-- PROGRAM [ARGS]]...\n"
	      "The options are in tests/gen/README.\n",
	      stderr);
	exit(2);
}

static uint64_t read_number(const char **at)
{
	char *end;
	uint64_t value = strtoull(*at, &end, 0);

	if (end == *at)
		die("'%s' is not a number", *at);
	*at = end;
	return value;
}

static uint64_t number(const char *text)
{
	const char *at = text;
	uint64_t value = read_number(&at);

	if (*at)
		die("'%s' is not a number", text);
	return value;
}

static bool skip(const char **at, char wanted)
{
	if (**at != wanted)
		return false;
	++*at;
	return true;
}

static void read_cpus(struct run_options *options, const char *list)
{
	const char *at = list;
	uint64_t lowest = 0;

	options->cpus.count = 0;
	do {
		uint64_t first = read_number(&at);
		uint64_t last = skip(&at, '-') ? read_number(&at) : first;

		if (first < lowest || last < first || last > MAX_CPU)
			die("CPUs must ascend, up to %d", MAX_CPU);
		for (lowest = first; lowest <= last; lowest++)
			*list_add(&options->cpus) = lowest;
	} while (skip(&at, ','));
	if (*at)
		die("'%s' is not a CPU list", list);
}

static void read_strobe(struct run_options *options, const char *at)
{
	options->strobe_on = read_number(&at);
	options->strobe_off = skip(&at, ':') ? number(at) : 0;
	if (!options->strobe_on || !options->strobe_off)
		die("--strobe takes ON:OFF, two counts of instructions");
}

static unsigned choose(const char *word, const char *const *choices)
{
	for (unsigned i = 0; choices[i]; i++)
		if (strcmp(word, choices[i]) == 0)
			return i;
	usage();
}

static const struct option long_options[] = {
	{ "bare", no_argument, NULL, 'd' },
	{ "broadcast", no_argument, NULL, 'b' },
	{ "build-ids", required_argument, NULL, 'B' },
	{ "count-only", no_argument, NULL, 'n' },
	{ "container", no_argument, NULL, 'N' },
	{ "cpus", required_argument, NULL, 'C' },
	{ "cycles", no_argument, NULL, 'c' },
	{ "ete", no_argument, NULL, 'e' },
	{ "exec", no_argument, NULL, 'x' },
	{ "hold", required_argument, NULL, 'H' },
	{ "irq", required_argument, NULL, 'I' },
	{ "kernel", no_argument, NULL, 'k' },
	{ "late-aux", no_argument, NULL, 'l' },
	{ "metadata", required_argument, NULL, 'M' },
	{ "per-thread", no_argument, NULL, 'p' },
	{ "qemu-cpu", required_argument, NULL, 'Q' },
	{ "relocate", no_argument, NULL, 'a' },
	{ "repeat", required_argument, NULL, 'R' },
	{ "return-stack", no_argument, NULL, 'r' },
	{ "seed", required_argument, NULL, 'S' },
	{ "sinks", required_argument, NULL, 'K' },
	{ "slice", required_argument, NULL, 'E' },
	{ "step", no_argument, NULL, 's' },
	{ "strobe", required_argument, NULL, 'O' },
	{ "symfs", required_argument, NULL, 'F' },
	{ "sync", required_argument, NULL, 'Y' },
	{ "sysroot", required_argument, NULL, 'L' },
	{ "timestamps", required_argument, NULL, 'T' },
	{ "trbe", no_argument, NULL, 't' },
	{ "unrelated-clock", no_argument, NULL, 'u' },
	{ "vmid", no_argument, NULL, 'v' },
	{ 0 },
};

static bool set_flag(struct run_options *options, int letter)
{
	bool *const flags[128] = {
		['a'] = &options->relocate,
		['b'] = &options->trace.broadcast,
		['c'] = &options->trace.cycles,
		['d'] = &options->bare,
		['N'] = &options->container,
		['e'] = &options->ete,
		['k'] = &options->kernel,
		['l'] = &options->late_aux,
		['n'] = &options->count_only,
		['p'] = &options->per_thread,
		['r'] = &options->trace.return_stack,
		['s'] = &options->qemu.single_step,
		['t'] = &options->raw,
		['u'] = &options->unrelated_clock,
		['v'] = &options->trace.vmid,
		['x'] = &options->chain,
	};

	if (flags[letter])
		*flags[letter] = true;
	return flags[letter];
}

static bool set_value(struct run_options *options, int letter)
{
	uint64_t *const numbers[128] = {
		['E'] = &options->slice,       ['I'] = &options->irq_period,
		['K'] = &options->sinks,       ['M'] = &options->version,
		['R'] = &options->repeat,      ['S'] = &options->seed,
		['Y'] = &options->sync_period,
	};
	const char **const texts[128] = {
		['F'] = &options->symfs,
		['L'] = &options->qemu.sysroot,
		['Q'] = &options->qemu.cpu,
		['o'] = &options->name,
	};

	if (numbers[letter])
		*numbers[letter] = number(optarg);
	if (texts[letter])
		*texts[letter] = optarg;
	return numbers[letter] || texts[letter];
}

static void set_option(struct run_options *options, int letter)
{
	static const char *const rates[] = { "none", "sync", "sparse", "dense", NULL };
	static const char *const places[] = { "none", "table", "mmap", NULL };

	if (letter == 'B')
		options->build_ids = choose(optarg, places);
	else if (letter == 'C')
		read_cpus(options, optarg);
	else if (letter == 'H')
		options->held_cpu = number(optarg);
	else if (letter == 'O')
		read_strobe(options, optarg);
	else if (letter == 'T')
		options->timestamps = choose(optarg, rates);
	else if (!set_flag(options, letter) && !set_value(options, letter))
		usage();
}

static void read_commands(struct run_options *options, char **words)
{
	for (bool starts = true; *words; words++) {
		bool separator = strcmp(*words, "--") == 0;

		if (separator)
			*words = NULL;
		else if (starts)
			*list_add(&options->commands) = words;
		starts = separator;
	}
}

static void derive(struct run_options *options)
{
	size_t cpu_count = options->cpus.count;

	options->ete |= options->raw;
	options->trace.timestamps = options->timestamps != TIMESTAMPS_NONE;
	options->trace.context_id = !options->per_thread && !options->trace.vmid;
	if (options->raw || options->sinks > cpu_count)
		options->sinks = cpu_count;
	if (!options->sinks)
		options->sinks = (cpu_count + MAX_SINK_SOURCES - 1) / MAX_SINK_SOURCES;
}

static void check(const struct run_options *options)
{
	if (!options->name || !options->commands.count || !options->slice || options->version > 2)
		usage();
	if (options->cpus.count > options->sinks * MAX_SINK_SOURCES)
		die("a sink has trace IDs for %d CPUs", MAX_SINK_SOURCES);
	if (options->bare && options->sinks > 1)
		die("--bare needs a single sink");
	if (options->kernel && options->chain)
		die("a kernel thread cannot call exec");
	if (options->version == 0 && options->ete)
		die("ETE needs metadata version 1 or 2");
	if (options->trace.broadcast && options->trace.return_stack)
		die("branch broadcast leaves nothing for the return stack to do");
}

void run_options_read(struct run_options *options, int argc, char **argv)
{
	bool rate_chosen = false;

	*options = (struct run_options){
		.version = 2,
		.seed = 1,
		.slice = 20000,
		.irq_period = 5000,
		.sync_period = 4096,
		.held_cpu = NO_ID,
	};
	read_cpus(options, "0-3");
	for (int letter; (letter = getopt_long(argc, argv, "+o:", long_options, NULL)) != -1;) {
		set_option(options, letter);
		rate_chosen |= letter == 'T';
	}
	if (!rate_chosen)
		options->timestamps = options->per_thread ? TIMESTAMPS_NONE : TIMESTAMPS_SPARSE;
	read_commands(options, argv + optind);
	derive(options);
	check(options);
}
