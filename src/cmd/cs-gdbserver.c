#include <signal.h>

#include "base/text.h"
#include "cmd/stage.h"
#include "gdbserver/session.h"

struct gdbserver_command {
	struct stage stage;
	int32_t pid;
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
	struct gdbserver_command *command = state->input;
	uint64_t pid = 0;

	switch (key) {
	case 'p':
		if (!parse_number(argument, &pid) || pid > INT32_MAX)
			argp_error(state, "--pid takes a number, not '%s'", argument);
		command->pid = (int32_t)pid;
		return 0;
	case ARGP_KEY_END:
		if (command->stage.input_count != 1 || strcmp(command->stage.inputs[0], "-") == 0)
			argp_error(state, "name one file, since the standard input is for gdb");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

int main(int argc, char **argv)
{
	static const struct argp_option options[] = {
		{ "pid", 'p', "PID", 0, "Show this process, and not the one that ran last", 0 },
		{ 0 },
	};
	static const struct argp argp = {
		.options = options,
		.parser = parse_option,
		.args_doc = "STREAM",
		.doc = "Replay a decoded stream over gdb's remote protocol, on stdin and stdout.",
	};
	struct gdbserver_command command = {
		.stage = { .name = "cs-gdbserver", .writes = WRITES_DIALOGUE }, .pid = NONE
	};
	struct stage *stage = &command.stage;
	struct gdb_session session = { 0 };

	stage_parse(stage, &argp, argc, argv, &command);
	stage_open(stage);

	enum status status = stage_read(stage, &gdb_session_handler, &session);

	/* The temporary files must be removed even if gdb is killed. */
	signal(SIGPIPE, SIG_IGN);

	struct error *error = gdb_session_serve(&session, command.pid, status, stdin, &stage->out);

	return stage_finish(stage, status_worse(status, error_report(error)));
}
