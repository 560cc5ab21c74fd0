#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>

#include "base/text.h"
#include "cmd/stage.h"
#include "split/split.h"

enum {
	OPTION_SIZE = 256,
	OPTION_BY_CPU
};

static const struct argp_option options[] = {
	{ "size", OPTION_SIZE, "SIZE", 0,
	  "Start a new shard after this much trace (default 64M; with --by-cpu, never)", 0 },
	{ "by-cpu", OPTION_BY_CPU, NULL, 0, "Give each CPU shards of its own", 0 },
	{ 0 },
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
	struct split_options *split = state->input;

	switch (key) {
	case OPTION_SIZE:
		if (!parse_size(argument, &split->size) || !split->size)
			argp_error(state, "--size takes a size such as 64M, not '%s'", argument);
		return 0;
	case OPTION_BY_CPU:
		split->by_cpu = true;
		return 0;
	case ARGP_KEY_END:
		if (!split->size)
			split->size = split->by_cpu ? UINT64_MAX : SPLIT_DEFAULT_SIZE;
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static int is_not_hidden(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

/* Shards and results from another run would be taken for this one's, and counted too. */
static struct error *make_empty_directory(const char *path)
{
	autofree struct dirent **entries = NULL;

	if (mkdir(path, 0777) && errno != EEXIST)
		return error_system("cannot make the directory %s", path);

	int count = scandir(path, &entries, is_not_hidden, NULL);

	if (count < 0)
		return error_system("%s", path);
	for (int i = 0; i < count; i++)
		free(entries[i]);
	return count ? error_new("%s is not empty; name a new directory", path) : NULL;
}

int main(int argc, char **argv)
{
	static const struct argp argp = {
		.options = options,
		.parser = parse_option,
		.args_doc = "-o DIR [FILE...]",
		.doc = "Cut an ordered stream into shards that decode independently, and list them.",
	};
	struct stage stage = { .name = "cs-split",
			       .writes = WRITES_FILES,
			       .output_help = "Write the shards to this new or empty directory" };
	struct split_stage split = { .out = &stage.out };

	stage_parse(&stage, &argp, argc, argv, &split.options);
	if (!stage.output_path || strcmp(stage.output_path, "-") == 0) {
		warn_user("name a directory for the shards with -o; see cs-split --help");
		return STATUS_USAGE;
	}
	split.options.directory = stage.output_path;
	split.options.compress = stage.compress;
	stage_open(&stage);

	enum status status = error_report(make_empty_directory(stage.output_path));

	if (status)
		return stage_finish(&stage, status);
	status = stage_read(&stage, &split_handler, &split);
	return stage_finish(&stage,
			    status_worse(status, error_report(split_finish(&split, status))));
}
