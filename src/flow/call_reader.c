#include "flow/call_reader.h"

static void run_steps(void *self, const struct track *track, const uint32_t *steps, size_t count)
{
	struct call_reader *reader = self;

	stacks_steps(&reader->stacks, track, steps, count);
	if (reader->visitor->ran)
		reader->visitor->ran(reader->self, stacks_on(&reader->stacks, track->source));
}

static void run_mark(void *self, const struct track *track, const struct mark *mark)
{
	struct call_reader *reader = self;

	stacks_mark(&reader->stacks, track, mark);
	if (reader->visitor->mark)
		reader->visitor->mark(reader->self, track, mark);
}

static void keep_stacks(void *self)
{
	stacks_reset(&((struct call_reader *)self)->stacks);
}

void call_reader_init(struct call_reader *reader, uint32_t stages,
		      const struct call_options *options, struct functions *functions,
		      const struct call_visitor *visitor, void *self)
{
	static const struct flow_visitor running = { false, run_steps, run_mark, keep_stacks };
	bool shares = options->cycles || options->time;

	*reader = (struct call_reader){ .visitor = visitor, .self = self };
	sharer_init(&reader->sharer, stages, &running, reader);
	reader->sharer.bypassed = !shares;
	reader->sharer.reader.ignores = shares ? 0 : FLOW_IGNORES_CYCLES;
	stacks_init(&reader->stacks, &reader->sharer.reader, &visitor->frames, self);
	reader->stacks.tail_calls = options->tail_calls;
	reader->stacks.inlined = options->inlined;
	reader->stacks.functions = functions;
	reader->stacks.share = shares ? &reader->sharer.now : NULL;
}

struct error *call_reader_add(struct call_reader *reader, const struct frame *frame,
			      const struct record *record)
{
	return sharer_add(&reader->sharer, frame, record);
}

void call_reader_finish(struct call_reader *reader)
{
	sharer_finish(&reader->sharer);
}

void call_reader_free(struct call_reader *reader)
{
	call_reader_finish(reader);
	stacks_free(&reader->stacks);
	sharer_free(&reader->sharer);
}
