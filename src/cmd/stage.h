/* What the programs share: common options, input and output, signals and the exit status. */
#pragma once

#include <argp.h>

#include "stream/reader.h"

enum stage_output {
	WRITES_TEXT,
	WRITES_STREAM, /* takes -z; on a terminal, cs-print shows it */
	WRITES_BINARY, /* takes -z; refused on a terminal */
	WRITES_FILES,  /* takes -z; the program opens its own outputs, and `out` is stdout */
};

struct stage {
	/* Set by the program. Its option parser may still change `writes`. */
	const char *name;
	enum stage_output writes;
	const char *output_help; /* for -o, where it means more than "FILE" */

	/* Set by stage_parse(). No input means stdin. */
	char **inputs;
	size_t input_count;
	const char *output_path; /* -o */
	bool compress;		 /* -z */

	/* Set by stage_open(). */
	struct output out;
	pid_t printer;
};

/*
 * Parses the program's options, with `options` as its parser's input, and the common ones. Exits on
 * --help, --version and a usage error; a parser reports its own with argp_error().
 */
void stage_parse(struct stage *stage, const struct argp *argp, int argc, char **argv,
		 void *options);

/* Opens `out`, or exits. */
void stage_open(struct stage *stage);

/* Reads each input. A stage that WRITES_STREAM relays headers and closing frames to `out`. */
enum status stage_read(struct stage *stage, const struct stream_handler *handler, void *self);

/* Closes `out` and returns the exit status. */
int stage_finish(struct stage *stage, enum status status);

/* After failure or Ctrl-C a result is partial, so a file that holds it must not appear. */
static inline bool status_is_complete(enum status status)
{
	return status == STATUS_DONE || status == STATUS_INCOMPLETE;
}

/* For option parsers: the index of `value` among `names`, which end with NULL; or a usage error. */
unsigned stage_choice(struct argp_state *state, const char *option, const char *value,
		      const char *const *names);
