#include "cmd/stage.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/interrupt.h"
#include "etm/opencsd.h"

enum {
	OPTION_VERSION = 0x7000
};

struct parsing {
	struct stage *stage;
	void *options;
};

static error_t parse_common(int key, char *argument, struct argp_state *state)
{
	const struct parsing *parsing = state->input;
	struct stage *stage = parsing->stage;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = parsing->options;
		return 0;
	case 'o':
		stage->output_path = argument;
		return 0;
	case 'z':
		stage->compress = true;
		return 0;
	case 'h':
		argp_state_help(state, stdout, ARGP_HELP_STD_HELP);
		return 0;
	case OPTION_VERSION:
		printf("%s (cs-pipe) %s\nstream format %d.%d, OpenCSD %s\n", stage->name,
		       CS_VERSION, STREAM_MAJOR, STREAM_MINOR, opencsd_version());
		exit(STATUS_DONE);
	case ARGP_KEY_ARGS:
		stage->inputs = state->argv + state->next;
		stage->input_count = (size_t)(state->argc - state->next);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

/* Otherwise a file would take a closed descriptor's number, and messages could land in it. */
static void plug_closed_descriptors(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
}

void stage_parse(struct stage *stage, const struct argp *argp, int argc, char **argv, void *options)
{
	const struct argp_option common[] = {
		{ "output", 'o', "PATH", 0,
		  stage->output_help ?: "Write to a file, which appears only when complete", -2 },
		{ "compress", 'z', NULL, stage->writes == WRITES_TEXT ? OPTION_HIDDEN : 0,
		  "Compress the output with zstd", -2 },
		{ "help", 'h', NULL, 0, "Show this help", -1 },
		{ "version", OPTION_VERSION, NULL, 0, "Show the versions of cs-pipe and OpenCSD",
		  -1 },
		{ "usage", 'h', NULL, OPTION_HIDDEN, NULL, 0 }, /* argp's messages suggest it */
		{ 0 },
	};
	const struct argp_child children[] = { { .argp = argp }, { 0 } };
	const struct argp whole = { .options = common,
				    .parser = parse_common,
				    .children = children };

	program_name = stage->name;
	argv[0] = (char *)stage->name;
	argp_err_exit_status = STATUS_USAGE;
	plug_closed_descriptors();
	interrupt_install();
	argp_parse(&whole, argc, argv, ARGP_NO_HELP, NULL, &(struct parsing){ stage, options });
	if (!stage->input_count && isatty(STDIN_FILENO)) {
		warn_user("no input: name a file or pipe one in; see %s --help", stage->name);
		exit(STATUS_USAGE);
	}
}

unsigned stage_choice(struct argp_state *state, const char *option, const char *value,
		      const char *const *names)
{
	char choices[256] = "";

	for (unsigned i = 0; names[i]; i++) {
		size_t used = strlen(choices);

		if (strcmp(value, names[i]) == 0)
			return i;
		snprintf(choices + used, sizeof(choices) - used, "%s%s", i ? ", " : "", names[i]);
	}
	argp_error(state, "%s cannot be '%s'; choose from %s", option, value, choices);
	return 0;
}

/* Makes the output a pipe to the cs-print that was installed with this program. */
static struct error *open_printer(struct stage *stage)
{
	autofree char *self = realpath("/proc/self/exe", NULL);
	autofree char *path = self ? xasprintf("%s/cs-print", dirname(self)) : xstrdup("cs-print");
	posix_spawn_file_actions_t actions;
	int ends[2];

	if (pipe2(ends, O_CLOEXEC))
		return error_system("cannot make a pipe");
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
	errno = posix_spawnp(&stage->printer, path, &actions, NULL, (char *[]){ path, NULL },
			     environ);

	struct error *error =
		errno ? error_system("stdout is a terminal, but %s cannot run", path) : NULL;

	posix_spawn_file_actions_destroy(&actions);
	close(ends[0]);
	output_adopt(&stage->out, ends[1], "stdout");
	stage->out.terminal = true;
	return error;
}

void stage_open(struct stage *stage)
{
	const char *path = stage->writes == WRITES_FILES ? NULL : stage->output_path;
	bool terminal = (!path || strcmp(path, "-") == 0) && isatty(STDOUT_FILENO);
	bool compress = stage->compress && stage->writes != WRITES_FILES;
	struct error *error;

	if (terminal && stage->writes == WRITES_STREAM) {
		error = open_printer(stage);
	} else if (terminal && (stage->writes == WRITES_BINARY || compress)) {
		warn_user("the output is binary and stdout is a terminal; redirect it, or use -o");
		exit(STATUS_USAGE);
	} else {
		error = output_open(&stage->out, path);
	}
	if (error)
		exit((int)error_report(error));
	if (compress)
		output_compress(&stage->out);
}

enum status stage_read(struct stage *stage, const struct stream_handler *handler, void *self)
{
	struct output *relay = stage->writes == WRITES_STREAM ? &stage->out : NULL;
	enum status status = STATUS_DONE;

	for (size_t i = 0; i < MAX(stage->input_count, 1); i++) {
		struct input in;

		if (error_report(input_open(&in, stage->input_count ? stage->inputs[i] : NULL))) {
			status = status_worse(status, STATUS_FAILED);
			if (relay)
				stream_write_failure(relay, STATUS_FAILED);
			continue;
		}
		in.downstream = &stage->out;
		status = status_worse(status, stream_read(&in, handler, self, relay));
		input_close(&in);
		if (status == STATUS_INTERRUPTED || stage->out.error)
			break;
	}
	return status;
}

int stage_finish(struct stage *stage, enum status status)
{
	status = status_worse(status,
			      error_report(output_close(&stage->out, status_is_complete(status))));
	while (stage->printer && waitpid(stage->printer, NULL, 0) < 0 && errno == EINTR)
		continue;
	return (int)status;
}
