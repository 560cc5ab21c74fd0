#include "stream/flow_reader.h"

#include "base/cursor.h"

#define FIRST_STEP 2 /* block 1, untaken */

/* It has no early exit, so that the compiler uses vectors. */
static bool narrow_steps_are_below(const uint16_t *steps, size_t count, size_t end)
{
	uint16_t known = (uint16_t)(MIN(end, UINT16_MAX + 1) - FIRST_STEP), stray = 0;

	for (size_t i = 0; i < count; i++)
		stray |= (uint16_t)(steps[i] - FIRST_STEP) >= known;
	return !stray;
}

static bool steps_are_sound(const struct flow_frame *flow, const struct catalog *catalog)
{
	size_t count = flow->header.step_count, end = 2 * catalog->blocks.count;

	if (flow->header.step_size == sizeof(uint16_t))
		return narrow_steps_are_below(flow->steps, count, end);
	return flow->header.step_size == sizeof(uint32_t) &&
	       steps_are_defined(catalog, flow->steps, count);
}

static bool marks_are_sound(const struct flow_frame *flow, const struct catalog *catalog)
{
	const struct mark *end = flow->marks + flow->header.mark_count;
	uint64_t steps = 0;

	for (const struct mark *mark = flow->marks; mark < end; mark++) {
		if (mark->source >= MAX_SOURCES ||
		    (unlikely(mark_is_event(mark)) && !mark_is_sound(catalog, mark)))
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

struct error *schedule_parse(const struct frame *frame, struct turns *turns)
{
	struct cursor cursor = cursor_over(frame->payload.data, frame->payload.size);

	turns->time = cursor_u64(&cursor);
	if (cursor.overrun || cursor.left % sizeof(struct turn))
		return error_new("bad size of a schedule frame");
	turns->items = (const void *)cursor.at;
	turns->count = cursor.left / sizeof(struct turn);
	return NULL;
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
	path_queue_free(&reader->queue);
}

static void widen(uint32_t *restrict to, const uint16_t *restrict from, size_t count)
{
	for (size_t i = 0; i < count; i++)
		to[i] = from[i];
}

static struct error *add_flow(struct flow_reader *reader, const struct frame *frame)
{
	struct flow_frame flow;

	TRY(flow_frame_parse(frame, &reader->catalog, &flow));

	/* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): error_new() is never NULL */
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

static struct error *add_paths(struct flow_reader *reader, const struct frame *frame)
{
	struct paths paths;

	TRY(paths_parse(frame, &reader->catalog, &paths));
	return path_queue_add(&reader->queue, paths, !(reader->ignores & FLOW_IGNORES_CYCLES));
}

static struct error *add_schedule(struct flow_reader *reader, const struct frame *frame)
{
	struct turns turns = { 0 };

	TRY(schedule_parse(frame, &turns));
	reader->turn_time = turns.time;
	reader->turn = reader->end_of_turns = turns.items;
	if (!(reader->ignores & FLOW_IGNORES_ORDER))
		reader->end_of_turns += turns.count;
	reader->in_schedule = true;
	reader->drained = reader->pieces = 0;
	(void)vec_reserve(&reader->steps, PATH_READ_ROOM + FLOW_STEP_SLACK);
	return NULL;
}

struct error *flow_reader_add(struct flow_reader *reader, const struct frame *frame,
			      const struct record *record)
{
	if (reader->in_schedule)
		path_queue_clear(&reader->queue);
	reader->next_mark = reader->end_of_marks;
	reader->marked = NULL;
	reader->mark_given = reader->in_schedule = false;
	switch (frame->type) {
	case FRAME_FLOW:
		return add_flow(reader, frame);
	case FRAME_PATHS:
		return add_paths(reader, frame);
	case FRAME_SCHEDULE:
		return add_schedule(reader, frame);
	case FRAME_RESET:
		path_queue_free(&reader->queue);
		/* fall through */
	default:
		return catalog_add(&reader->catalog, frame, record);
	}
}

static inline struct track *track_of(struct flow_reader *reader, uint16_t source)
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

static inline bool next_in_flow(struct flow_reader *reader, struct flow_item *item)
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

/* Finds the next source that has flow queued, and how many of its pieces to give. */
static inline bool next_turn(struct flow_reader *reader)
{
	const struct path_queue *queue = &reader->queue;

	while (reader->turn != reader->end_of_turns) {
		struct turn turn = *reader->turn++;
		const struct turn *same = reader->turn;

		reader->turn_time += (uint64_t)turn.delay << (turn.source == NO_SOURCE ? 16 : 0);
		if (unlikely(turn.source >= queue->sources.count))
			continue;
		while (reader->ignores & FLOW_IGNORES_TIME && same != reader->end_of_turns &&
		       same->source == turn.source)
			same++;
		reader->source = turn.source;
		reader->pieces = (uint32_t)(same - reader->turn) + 1;
		return true;
	}
	if (reader->drained == queue->busy.count)
		return false;
	reader->source = queue->busy.items[reader->drained++];
	reader->pieces = UINT32_MAX;
	return true;
}

/* Several turns were read as one: each piece that has ended begins the next, but for the last. */
static inline void pass_turns(struct flow_reader *reader, uint32_t count)
{
	for (; count && reader->turn != reader->end_of_turns; count--)
		reader->turn_time += reader->turn++->delay;
}

static inline bool next_in_schedule(struct flow_reader *reader, struct flow_item *item)
{
	if (unlikely(reader->marked)) {
		apply(reader, reader->marked, &reader->mark);
		reader->marked = NULL;
	}
	while (reader->pieces || next_turn(reader)) {
		uint32_t pieces = reader->pieces;
		size_t count = path_queue_read_steps(&reader->queue, reader->source,
						     &reader->pieces, reader->steps.items);
		uint64_t time = reader->turn_time;

		pass_turns(reader, pieces - MAX(reader->pieces, 1));
		if (count) {
			reader->time = time;
			*item = (struct flow_item){ track_of(reader, reader->source), NULL,
						    reader->steps.items, count };
			return true;
		}
		if (reader->pieces &&
		    path_queue_read_mark(&reader->queue, reader->source, &reader->mark)) {
			reader->time = reader->turn_time;
			reader->marked = track_of(reader, reader->source);
			*item = (struct flow_item){ .track = reader->marked,
						    .mark = &reader->mark };
			return true;
		}
		reader->pieces = 0;
	}
	return false;
}

static inline bool next_item(struct flow_reader *reader, struct flow_item *item)
{
	return reader->in_schedule ? next_in_schedule(reader, item) : next_in_flow(reader, item);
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
