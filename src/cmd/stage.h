/*
 * What the programs share: common options, input and output, and the exit status. main() calls
 * stage_parse(), stage_open(), stage_read() and stage_finish(), in that order.
 */
#pragma once

#include <argp.h>

#include "stream/reader.h"

enum stage_output {
	WRITES_TEXT,
	WRITES_STREAM,	 /* takes -z; on a terminal, cs-print shows it */
	WRITES_BINARY,	 /* takes -z; refused on a terminal */
	WRITES_FILES,	 /* takes -z; the program opens its own outputs, and `out` is stdout */
	WRITES_DIALOGUE, /* takes neither -z nor -o, and no option after its first input */
};

struct stage {
	/* Set by the program. Its option parser may still change `writes`. */
	const char *name;
	enum stage_output writes;
	const char *output_help; /* for -o, where it means more than "FILE" */
	/* A piped input is a recorder's: spool the output, and keep a failed file. */
	bool reads_live;

	/* Set by stage_parse(). No input means stdin. */
	char **inputs;
	size_t input_count;
	const char *output_path; /* -o */
	bool compress;		 /* -z */

	/* Set by stage_open(). */
	struct output out;

	/* private */
	pid_t printer;
	char *partial_path;
	bool reads_ahead;
	struct frame_queue *queue; /* while it does */
};

/*
 * Parses the program's options, with `options` as its parser's input, and the common ones. Exits on
 * --help, --version and a usage error; a parser reports its own with argp_error().
 */
void stage_parse(struct stage *stage, const struct argp *argp, int argc, char **argv,
		 void *options);

/* The path of a program that was installed with this one. The caller frees it. */
char *stage_sibling(const char *name);

/* Opens `out`, or exits. */
void stage_open(struct stage *stage);

/*
 * If the program has enough CPUs, reading and output_defer() each get a thread from now on. The
 * handler's frame() is then called on another thread than its begin() and end().
 */
void stage_overlap_io(struct stage *stage, unsigned cpus);

/* Reads each input. A stage that WRITES_STREAM relays headers and closing frames to `out`. */
enum status stage_read(struct stage *stage, const struct stream_handler *handler, void *self);

/*
 * The same for one open input: reads every stream, reports errors, and returns the worst status.
 * The `relay`, unless NULL, gets each stream's header and closing frame, even for what is not a
 * stream.
 */
enum status stream_read(struct input *in, const struct stream_handler *handler, void *self,
			struct output *relay);

/*
 * For an input that the program opens itself. Ctrl-C then stops the reading of a file, progress is
 * shown, `out` is flushed before each wait, and its failure ends the input.
 */
struct input_hook stage_input_hook(struct stage *stage);

/* Closes `out` and returns the exit status. */
int stage_finish(struct stage *stage, enum status status);

/* For option parsers: a number from 1 to `most`; or a usage error. */
uint32_t stage_count(struct argp_state *state, const char *option, const char *text, uint32_t most);

/* For option parsers: the index of `value` among `names`, which end with NULL; or a usage error. */
unsigned stage_choice(struct argp_state *state, const char *option, const char *value,
		      const char *const *names);
