#include "calls/calls.h"

static char *plain_name(const struct catalog *catalog, const struct stack_function *function)
{
	const char *name = catalog->symbols.items[function->symbol].name;
	const char *image = basename(catalog->images.items[function->image].path);

	if (*name)
		return xstrdup(name);
	return xasprintf("%s+0x%" PRIx64, *image ? image : "[unknown]", function->offset);
}

const char *calls_name(struct calls *calls, uint32_t function)
{
	const char **spelling = vec_at(&calls->spellings, function);

	if (!*spelling) {
		autofree char *name = plain_name(&calls->reader.catalog,
						 stacks_function(&calls->stacks, function));
		autofree char *spelled = calls->format->spell(name);

		*spelling = names_intern(&calls->names, spelled);
	}
	return *spelling;
}

static void visit_steps(void *self, const struct track *track, const uint32_t *steps, size_t count)
{
	stacks_steps(&((struct calls *)self)->stacks, track, steps, count);
}

static void visit_mark(void *self, const struct track *track, const struct mark *mark)
{
	struct calls *calls = self;

	stacks_mark(&calls->stacks, track, mark);
	if (mark->kind == MARK_NO_PATH && calls->format->no_path)
		calls->format->no_path(calls, mark->value);
}

static void visit_reset(void *self)
{
	stacks_reset(&((struct calls *)self)->stacks);
}

static struct error *begin(void *self, uint32_t stages)
{
	static const struct flow_visitor visitor = { .steps = visit_steps,
						     .mark = visit_mark,
						     .reset = visit_reset };
	struct calls *calls = self;

	flow_reader_init(&calls->reader, stages, &visitor, calls);
	stacks_init(&calls->stacks, &calls->reader, &calls->format->visitor, calls);
	return NULL;
}

static struct error *take_frame(void *self, const struct frame *frame, const struct record *record)
{
	struct calls *calls = self;

	if (frame->type == FRAME_FLOW && calls->clock == CLOCK_TIME &&
	    calls->reader.catalog.timebase.timebase == TIMEBASE_NONE)
		return error_new("the recording has no times; use --clock=instructions");
	return flow_read(&calls->reader, frame, record);
}

static struct error *end(void *self, UNUSED enum status status)
{
	struct calls *calls = self;

	stacks_free(&calls->stacks);
	if (calls->format->end_stream)
		calls->format->end_stream(calls);
	vec_free(&calls->spellings);
	flow_reader_free(&calls->reader);
	return NULL;
}

const struct stream_handler calls_reading = {
	.needs = STAGE_SYMBOLIZE,
	.begin = begin,
	.frame = take_frame,
	.end = end,
};

void calls_start(struct calls *calls)
{
	if (calls->format->start)
		calls->format->start(calls);
}

void calls_finish(struct calls *calls)
{
	if (calls->format->finish)
		calls->format->finish(calls);
	names_free(&calls->names);
}
