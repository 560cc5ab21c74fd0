#include "stream/flow_reader.h"

#include "base/cursor.h"

#define FIRST_STEP 2 /* block 1, untaken */

/* These two loops have no early exit, so that the compiler uses vectors. */
static bool narrow_steps_are_below(const uint16_t *steps, size_t count, size_t end)
{
	uint16_t known = (uint16_t)(MIN(end, UINT16_MAX + 1) - FIRST_STEP), stray = 0;

	for (size_t i = 0; i < count; i++)
		stray |= (uint16_t)(steps[i] - FIRST_STEP) >= known;
	return !stray;
}

static bool wide_steps_are_below(const uint32_t *steps, size_t count, size_t end)
{
	uint32_t known = (uint32_t)(end - FIRST_STEP), stray = 0;

	for (size_t i = 0; i < count; i++)
		stray |= steps[i] - FIRST_STEP >= known;
	return !stray;
}

static bool steps_are_sound(const struct flow_frame *flow, const struct catalog *catalog)
{
	size_t count = flow->header.step_count, end = 2 * catalog->blocks.count;

	if (flow->header.step_size == sizeof(uint16_t))
		return narrow_steps_are_below(flow->steps, count, end);
	return flow->header.step_size == sizeof(uint32_t) &&
	       wide_steps_are_below(flow->steps, count, end);
}

static bool event_is_sound(const struct mark *mark, const struct catalog *catalog)
{
	switch (mark->kind) {
	case MARK_CONTEXT:
		return (uint32_t)mark->value < catalog->tasks.count;
	case MARK_EXCEPTION:
		return mark->value < catalog->blocks.count && mark->detail <= EXCEPTION_FAULT;
	case MARK_GAP:
		return mark->value < catalog->blocks.count && mark->detail < GAP_COUNT;
	case MARK_PAUSE:
		return mark->value < catalog->blocks.count;
	case MARK_TRANSACTION:
		return mark->detail <= TRANSACTION_FAIL;
	case MARK_FRAME:
		return MAX((uint32_t)mark->value, mark->value >> 32) < catalog->blocks.count;
	default:
		return true;
	}
}

static bool marks_are_sound(const struct flow_frame *flow, const struct catalog *catalog)
{
	const struct mark *end = flow->marks + flow->header.mark_count;
	uint64_t steps = 0;

	for (const struct mark *mark = flow->marks; mark < end; mark++) {
		if (mark->source >= MAX_SOURCES ||
		    (unlikely(mark_is_event(mark)) && !event_is_sound(mark, catalog)))
			return false;
		steps += mark->steps;
	}
	return steps <= flow->header.step_count;
}

struct error *flow_frame_parse(const struct frame *frame, const struct catalog *catalog,
			       struct flow_frame *flow)
{
	struct cursor cursor = cursor_over(frame->payload.data, frame->payload.size);
	const struct flow_header *header = cursor_take(&cursor, sizeof(*header));

	if (!header)
		return error_new("a flow frame has no header");
	flow->header = *header;
	flow->marks = cursor_take(&cursor, (uint64_t)header->mark_count * sizeof(struct mark));
	flow->steps = cursor_take(&cursor, (uint64_t)header->step_count * header->step_size);
	if (cursor.overrun || !steps_are_sound(flow, catalog))
		return error_new("bad steps in a flow frame");
	return marks_are_sound(flow, catalog) ? NULL : error_new("bad mark in a flow frame");
}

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

static void widen(uint32_t *restrict to, const uint16_t *restrict from, size_t count)
{
	for (size_t i = 0; i < count; i++)
		to[i] = from[i];
}

struct error *flow_reader_add(struct flow_reader *reader, const struct frame *frame,
			      const struct record *record)
{
	struct flow_frame flow;

	reader->next_mark = reader->end_of_marks;
	reader->mark_given = false;
	if (frame->type != FRAME_FLOW)
		return catalog_add(&reader->catalog, frame, record);
	TRY(flow_frame_parse(frame, &reader->catalog, &flow));

	size_t count = flow.header.step_count;
	uint32_t *steps = vec_reserve(&reader->steps, count + FLOW_STEP_SLACK);

	if (flow.header.step_size == sizeof(uint16_t))
		widen(steps, flow.steps, count);
	else
		memcpy(steps, flow.steps, count * sizeof(*steps));
	reader->next_step = steps;
	reader->next_mark = flow.marks;
	reader->end_of_marks = flow.marks + flow.header.mark_count;
	return NULL;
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

static inline void apply(struct flow_reader *reader, struct track *track, const struct mark *mark)
{
	if (mark->kind == MARK_TIME) {
		reader->time = mark->value;
	} else if (mark->kind == MARK_CONTEXT) {
		track->context = mark->detail;
		track->task = (uint32_t)mark->value;
		track->tid = (int32_t)(mark->value >> 32);
		track->pid = reader->catalog.tasks.items[track->task].pid;
	} else if (mark->kind == MARK_LEAD_IN) {
		track->lead_in = mark->detail;
	}
}

static inline bool next_item(struct flow_reader *reader, struct flow_item *item)
{
	while (reader->next_mark != reader->end_of_marks) {
		const struct mark *mark = reader->next_mark;
		struct track *track = track_of(reader, mark->source);

		reader->mark_given = mark_is_event(mark) && !reader->mark_given;
		if (reader->mark_given) {
			*item = (struct flow_item){ .track = track, .mark = mark };
			return true;
		}
		apply(reader, track, mark);
		*item = (struct flow_item){ track, NULL, reader->next_step, mark->steps };
		reader->next_mark++;
		reader->next_step += mark->steps;
		if (mark->steps)
			return true;
	}
	return false;
}

bool flow_next(struct flow_reader *reader, struct flow_item *item)
{
	return next_item(reader, item);
}

struct error *flow_read(struct flow_reader *reader, const struct frame *frame,
			const struct record *record)
{
	const struct flow_visitor *visitor = reader->visitor;

	if (frame->type == FRAME_RESET && visitor->reset)
		visitor->reset(reader->self);
	TRY(flow_reader_add(reader, frame, record));
	for (struct flow_item item; next_item(reader, &item);) {
		if (item.track->lead_in && !visitor->sees_lead_in)
			continue;
		if (item.mark && visitor->mark)
			visitor->mark(reader->self, item.track, item.mark);
		else if (!item.mark && visitor->steps)
			visitor->steps(reader->self, item.track, item.steps, item.count);
	}
	return NULL;
}
