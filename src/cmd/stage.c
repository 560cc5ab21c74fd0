#include "cmd/stage.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "cmd/frame_queue.h"
#include "cmd/process.h"
#include "etm/opencsd.h"

/* With fewer, the pipeline's stages keep them all busy, and more threads would only add copies. */
#define LEAST_CPUS_TO_OVERLAP 4

/* In milliseconds. A frame can be larger than a pipe, so a short wait does not mean a quiet input.
 */
#define READ_AHEAD_PATIENCE 2

enum {
	OPTION_VERSION = 0x7000
};

struct parsing {
	struct stage *stage;
	void *options;
};

static _Noreturn void exit_after_printing(void)
{
	bool failed = fflush(stdout) || ferror(stdout);

	exit((int)error_report(failed ? error_system("cannot write stdout") : NULL));
}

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
		argp_state_help(state, stdout, ARGP_HELP_STD_HELP & ~ARGP_HELP_EXIT_OK);
		exit_after_printing();
	case OPTION_VERSION:
		printf("%s (cs-pipe) %s\nstream format %d.%d, OpenCSD %s\n", stage->name,
		       CS_VERSION, STREAM_MAJOR, STREAM_MINOR, opencsd_version());
		exit_after_printing();
	case ARGP_KEY_ARGS:
		stage->inputs = state->argv + state->next;
		stage->input_count = (size_t)(state->argc - state->next);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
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
	bool dialogue = stage->writes == WRITES_DIALOGUE;
	const struct argp whole = { .options = dialogue ? common + 2 : common,
				    .parser = parse_common,
				    .children = children };

	process_init(stage->name);
	argv[0] = (char *)stage->name;
	argp_err_exit_status = STATUS_USAGE;
	argp_parse(&whole, argc, argv, ARGP_NO_HELP | (dialogue ? ARGP_IN_ORDER : 0), NULL,
		   &(struct parsing){ stage, options });
	if (!stage->input_count && isatty(STDIN_FILENO)) {
		warn_user("no input: name a file or pipe one in; see %s --help", stage->name);
		exit(STATUS_USAGE);
	}
}

uint32_t stage_count(struct argp_state *state, const char *option, const char *text, uint32_t most)
{
	uint64_t value = 0;

	if (!parse_number(text, &value) || !value || value > most)
		argp_error(state, "%s takes a number from 1 to %u, not '%s'", option, most, text);
	return (uint32_t)value;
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

char *stage_sibling(const char *name)
{
	autofree char *self = realpath("/proc/self/exe", NULL);

	return self ? xasprintf("%s/%s", dirname(self), name) : xstrdup(name);
}

/* Makes the output a pipe to the cs-print that was installed with this program. */
static struct error *open_printer(struct stage *stage)
{
	autofree char *path = stage_sibling("cs-print");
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
	file_enlarge_pipe(stage->out.fd);
	if (terminal)
		stage->out.before_write = progress_clear;
	if (compress)
		output_compress(&stage->out);
}

void stage_overlap_io(struct stage *stage, unsigned cpus)
{
	stage->reads_ahead = cpus >= LEAST_CPUS_TO_OVERLAP;
	if (stage->reads_ahead)
		output_start_thread(&stage->out);
}

/* The recorder that feeds a pipe loses trace if it has to wait, and cannot be run again. */
static struct error *protect_live_input(struct stage *stage)
{
	const char *partial = output_keep_partial(&stage->out);
	struct stat status;

	stage->reads_live = false;
	stage->partial_path = partial ? xstrdup(partial) : NULL;
	if (fstat(stage->out.fd, &status) || S_ISREG(status.st_mode))
		return NULL;
	return output_spool(&stage->out, NULL);
}

static struct error *before_read(void *self, const struct input *in)
{
	struct stage *stage = self;
	struct output *out = &stage->out;
	struct pollfd files[] = { { .fd = in->fd, .events = POLLIN }, { .fd = out->fd } };

	if (in->regular && interrupted())
		return error_status(STATUS_INTERRUPTED);
	if (!in->bytes_read)
		file_enlarge_pipe(in->fd);
	/* Input that was refused at its first bytes has nothing to protect. */
	if (stage->reads_live && !in->regular && in->position)
		TRY(protect_live_input(stage));
	progress_update(in);
	if (poll(files, 2, stage->queue ? READ_AHEAD_PATIENCE : 0) <= 0) {
		if (stage->queue)
			TRY(frame_queue_drain(stage->queue));
		output_flush(out);
		while (!out->error && poll(files, 2, -1) < 0 && errno == EINTR)
			continue;
	}
	/* A stage that has nothing to write yet must still notice that its reader has gone. */
	if (files[1].revents & POLLERR)
		raise(SIGPIPE);
	return out->error ? error_status(STATUS_FAILED) : NULL;
}

struct input_hook stage_input_hook(struct stage *stage)
{
	return (struct input_hook){ before_read, stage };
}

static struct error *read_frames(struct stream_reader *reader, const struct stream_handler *handler,
				 void *self, struct frame_queue *queue)
{
	struct frame frame;
	struct record record = { 0 };

	TRY(handler->begin(self, reader->header.stages));
	for (;;) {
		TRY(stream_next(reader, &frame, &record));
		if (frame.type == FRAME_END)
			return error_status(record.end.status);
		if (frame.type >= FRAME_TYPE_END && frame.flags & FRAME_POSITIONAL &&
		    handler->rearranges)
			continue;
		TRY(queue ? frame_queue_add(queue, &frame, reader->in->position)
			  : stream_locate(reader, handler->frame(self, &frame, &record)));
	}
}

static enum status read_stream(struct stream_reader *reader, const struct stream_handler *handler,
			       void *self, struct output *relay, struct frame_queue *queue)
{
	struct error *error =
		stream_begin(reader) ?: stream_check_stages(handler, reader->header.stages);
	bool begun = !error;

	if (relay && begun)
		stream_relay_header(relay, &reader->header, handler->adds);
	else if (relay)
		stream_write_header(relay, STAGE_DEMUX);
	error = error ?: read_frames(reader, handler, self, queue);
	if (queue)
		error = error_first(frame_queue_finish(queue, reader), error);

	enum status status = error_report(error_within(error, "%s", reader->in->name));

	if (begun)
		status = status_worse(status, error_report(handler->end(self, status)));
	if (relay)
		stream_write_end(relay, status);
	return status;
}

static enum status read_streams(struct input *in, const struct stream_handler *handler, void *self,
				struct output *relay, struct frame_queue *queue)
{
	struct stream_reader reader = { .in = in };
	enum status status = STATUS_DONE;

	do
		status = status_worse(status, read_stream(&reader, handler, self, relay, queue));
	while (status != STATUS_INTERRUPTED && stream_follows(&reader));
	return status;
}

enum status stream_read(struct input *in, const struct stream_handler *handler, void *self,
			struct output *relay)
{
	return read_streams(in, handler, self, relay, NULL);
}

enum status stage_read(struct stage *stage, const struct stream_handler *handler, void *self)
{
	struct output *relay = stage->writes == WRITES_STREAM ? &stage->out : NULL;
	enum status status = STATUS_DONE;
	struct frame_queue queue;

	frame_queue_init(&queue, handler, self);
	stage->queue = stage->reads_ahead ? &queue : NULL;
	for (size_t i = 0; i < MAX(stage->input_count, 1); i++) {
		struct input in;

		if (error_report(input_open(&in, stage->input_count ? stage->inputs[i] : NULL))) {
			status = status_worse(status, STATUS_FAILED);
			if (relay)
				stream_write_failure(relay, STATUS_FAILED);
			continue;
		}
		in.hook = stage_input_hook(stage);
		status =
			status_worse(status, read_streams(&in, handler, self, relay, stage->queue));
		input_close(&in);
		if (status == STATUS_INTERRUPTED || stage->out.error)
			break;
	}
	stage->queue = NULL;
	frame_queue_free(&queue);
	return status;
}

int stage_finish(struct stage *stage, enum status status)
{
	progress_clear();
	status = status_worse(status,
			      error_report(output_close(&stage->out, status_is_complete(status))));
	if (stage->partial_path && !access(stage->partial_path, F_OK))
		warn_user("what was read before the failure is kept in %s", stage->partial_path);
	free(stage->partial_path);
	while (stage->printer && waitpid(stage->printer, NULL, 0) < 0 && errno == EINTR)
		continue;
	return (int)status;
}
