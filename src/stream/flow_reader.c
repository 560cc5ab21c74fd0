#include "stream/flow_reader.h"

#include "stream/flow_frame.h"

void flow_reader_init(struct flow_reader *reader, uint32_t stages,
		      const struct flow_visitor *visitor, void *self)
{
	*reader = (struct flow_reader){ .visitor = visitor, .self = self };
	catalog_init(&reader->catalog, stages);
}

void flow_reader_free(struct flow_reader *reader)
{
	catalog_free(&reader->catalog);
	vec_free(&reader->tracks);
	vec_free(&reader->steps);
}

static struct track *track_of(struct flow_reader *reader, uint16_t source)
{
	while (unlikely(reader->tracks.count <= source)) {
		struct track track = { .source = (uint16_t)reader->tracks.count,
				       .pid = NONE,
				       .tid = NONE };

		catalog_source(&reader->catalog, track.source);
		vec_push(&reader->tracks, track);
	}
	return &reader->tracks.items[source];
}

static bool is_visible(const struct flow_reader *reader, const struct track *track)
{
	return !track->lead_in || reader->visitor->sees_lead_in;
}

static void visit_mark(struct flow_reader *reader, struct track *track, const struct mark *mark)
{
	if (reader->visitor->mark && is_visible(reader, track))
		reader->visitor->mark(reader->self, track, mark);
	if (mark->kind == MARK_CONTEXT) {
		track->context = mark->detail;
		track->task = (uint32_t)mark->value;
		track->tid = (int32_t)(mark->value >> 32);
		track->pid = reader->catalog.tasks.items[track->task].pid;
	} else if (mark->kind == MARK_LEAD_IN) {
		track->lead_in = mark->detail;
	}
}

static void widen(uint32_t *restrict to, const uint16_t *restrict from, size_t count)
{
	for (size_t i = 0; i < count; i++)
		to[i] = from[i];
}

static const uint32_t *load_steps(struct flow_reader *reader, const struct flow_frame *flow)
{
	size_t count = flow->header.step_count;
	uint32_t *steps = vec_reserve(&reader->steps, count + FLOW_STEP_SLACK);

	if (flow->header.step_size == sizeof(uint16_t))
		widen(steps, flow->steps, count);
	else
		memcpy(steps, flow->steps, count * sizeof(*steps));
	return steps;
}

static struct error *read_flow(struct flow_reader *reader, const struct frame *frame)
{
	const struct flow_visitor *visitor = reader->visitor;
	struct flow_frame flow;

	TRY(flow_frame_parse(frame, &reader->catalog, &flow));

	const uint32_t *steps = load_steps(reader, &flow);
	const struct mark *end = flow.marks + flow.header.mark_count;

	for (const struct mark *mark = flow.marks; mark < end; mark++) {
		struct track *track = track_of(reader, mark->source);

		if (mark->kind == MARK_TIME)
			reader->time = mark->value;
		else if (mark_is_event(mark))
			visit_mark(reader, track, mark);
		if (!mark->steps)
			continue;
		if (visitor->steps && is_visible(reader, track))
			visitor->steps(reader->self, track, steps, mark->steps);
		steps += mark->steps;
	}
	return NULL;
}

struct error *flow_read(struct flow_reader *reader, const struct frame *frame,
			const struct record *record)
{
	if (frame->type == FRAME_FLOW)
		return read_flow(reader, frame);
	if (frame->type == FRAME_RESET && reader->visitor->reset)
		reader->visitor->reset(reader->self);
	return catalog_add(&reader->catalog, frame, record);
}
