#include "cmd/finding.h"
#include "cmd/stage.h"
#include "pack/packer.h"

struct pack_command {
	struct stage stage;
	struct finding_options finding;
	struct packer *packer;
};

static error_t parse_option(int key, UNUSED char *argument, struct argp_state *state)
{
	if (key != ARGP_KEY_INIT)
		return ARGP_ERR_UNKNOWN;
	state->child_inputs[0] = &((struct pack_command *)state->input)->finding;
	return 0;
}

static const struct argp argp = {
	.parser = parse_option,
	.children = (const struct argp_child[]){ { .argp = &finding_argp }, { 0 } },
	.args_doc = "[FILE...]",
	.doc = "Embed the binaries that an undecoded stream needs, so that it decodes anywhere.",
};

static struct error *begin(void *self, UNUSED uint32_t stages)
{
	struct pack_command *program = self;

	return packer_new(&program->packer, &program->stage.out, &program->finding);
}

static struct error *take(void *self, const struct frame *frame, const struct record *record)
{
	return packer_take(((struct pack_command *)self)->packer, frame, record);
}

static struct error *end(void *self, UNUSED enum status status)
{
	packer_finish(((struct pack_command *)self)->packer);
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct stream_handler handler = {
		.needs = STAGE_DEMUX,
		.refuses = STAGE_DECODE,
		.adds = STAGE_PACK,
		.begin = begin,
		.frame = take,
		.end = end,
	};
	struct pack_command program = { .stage = { .name = "cs-pack", .writes = WRITES_STREAM } };

	stage_parse(&program.stage, &argp, argc, argv, &program);
	stage_open(&program.stage);

	enum status status = stage_read(&program.stage, &handler, &program);

	vec_free(&program.finding.images);
	return stage_finish(&program.stage, status);
}
