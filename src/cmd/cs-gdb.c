#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "base/text.h"
#include "cmd/stage.h"

/* The script is part of the program, so that it is found wherever that is installed. */
__asm__(".pushsection .rodata\n"
	"gdb_script: .incbin \"src/gdb/connect.py\"\n"
	".byte 0\n"
	".popsection");
extern const char gdb_script[] __attribute__((visibility("hidden")));

enum {
	OPTION_GDB = 0x100
};

struct gdb_command {
	struct stage stage;
	const char *pid, *gdb;
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
	struct gdb_command *command = state->input;
	uint64_t pid;

	switch (key) {
	case 'p':
		if (!parse_number(argument, &pid) || pid > INT32_MAX)
			argp_error(state, "--pid takes a number, not '%s'", argument);
		command->pid = argument;
		return 0;
	case OPTION_GDB:
		command->gdb = argument;
		return 0;
	case ARGP_KEY_END:
		if (!command->stage.input_count || strcmp(command->stage.inputs[0], "-") == 0)
			argp_error(state, "name a stream, since the standard input is for gdb");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

/* Paths go in the environment, where neither gdb nor its shell takes them for commands. */
static struct error *run_gdb(const struct gdb_command *command)
{
	static char *const first[] = {
		"gdb", "-q", "-ex", "python import os; exec(os.environ.pop('CS_GDB_SCRIPT'), {})"
	};
	const struct stage *stage = &command->stage;
	autofree char *server = stage_sibling("cs-gdbserver");
	autofree char **arguments = xcalloc(ARRAY_SIZE(first) + stage->input_count, sizeof(char *));

	if (access(stage->inputs[0], R_OK))
		return error_system("%s", stage->inputs[0]);
	if (setenv("CS_GDB_SCRIPT", gdb_script, 1) || setenv("CS_GDB_SERVER", server, 1) ||
	    setenv("CS_GDB_STREAM", stage->inputs[0], 1) ||
	    setenv("CS_GDB_PID", command->pid ?: "", 1))
		return error_system("cannot set the environment");
	memcpy(mempcpy(arguments, first, sizeof(first)), stage->inputs + 1,
	       (stage->input_count - 1) * sizeof(char *));
	signal(SIGXFSZ, SIG_DFL);

	/* Where there are two, only gdb-multiarch knows the Arm architectures. */
	const char *const names[] = { command->gdb ?: "gdb-multiarch", command->gdb ?: "gdb" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		arguments[0] = (char *)names[i];
		execvp(names[i], arguments);
	}
	return error_system("cannot run %s", names[0]);
}

int main(int argc, char **argv)
{
	static const struct argp_option options[] = {
		{ "pid", 'p', "PID", 0, "Show this process, and not the one that ran last", 0 },
		{ "gdb", OPTION_GDB, "PROGRAM", 0,
		  "Run this gdb (default gdb-multiarch, or else gdb)", 0 },
		{ 0 },
	};
	static const struct argp argp = {
		.options = options,
		.parser = parse_option,
		.args_doc = "STREAM [GDB OPTION...]",
		.doc = "Run a decoded stream forwards and backwards in gdb, from its end.",
	};
	struct gdb_command command = { .stage = { .name = "cs-gdb", .writes = WRITES_DIALOGUE } };

	stage_parse(&command.stage, &argp, argc, argv, &command);
	return (int)error_report(run_gdb(&command));
}
