#include "cmd/stage.h"
#include "symbolize/symbolizer.h"

enum {
	OPTION_LINES = 0x100
};

struct symbolize_command {
	struct stage stage;
	bool lines;
	struct symbolizer *symbolizer;
};

static error_t parse_option(int key, UNUSED char *argument, struct argp_state *state)
{
	struct symbolize_command *program = state->input;

	if (key != OPTION_LINES)
		return ARGP_ERR_UNKNOWN;
	program->lines = true;
	return 0;
}

static const struct argp argp = {
	.options =
		(const struct argp_option[]){
			{ "lines", OPTION_LINES, NULL, 0, "Add source lines, with inlined calls",
			  0 },
			{ 0 },
		},
	.parser = parse_option,
	.args_doc = "[FILE...]",
	.doc = "Name the code in a decoded stream, from the files that cs-decode found.",
};

static struct error *begin(void *self, uint32_t stages)
{
	struct symbolize_command *program = self;

	program->symbolizer = symbolizer_new(&program->stage.out, stages, program->lines);
	return NULL;
}

static struct error *take(void *self, const struct frame *frame, const struct record *record)
{
	return symbolizer_take(((struct symbolize_command *)self)->symbolizer, frame, record);
}

static struct error *end(void *self, UNUSED enum status status)
{
	symbolizer_free(((struct symbolize_command *)self)->symbolizer);
	return NULL;
}

int main(int argc, char **argv)
{
	struct symbolize_command program = { .stage = { .name = "cs-symbolize",
							.writes = WRITES_STREAM } };

	stage_parse(&program.stage, &argp, argc, argv, &program);

	const struct stream_handler handler = {
		.needs = STAGE_DECODE,
		.refuses = STAGE_SYMBOLIZE,
		.adds = STAGE_SYMBOLIZE | (program.lines ? STAGE_LINES : 0),
		.begin = begin,
		.frame = take,
		.end = end,
	};

	stage_open(&program.stage);
	return stage_finish(&program.stage, stage_read(&program.stage, &handler, &program));
}
