#include "stream/flow_reader.h"

#include "base/cursor.h"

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

static void follow_steps(const struct block *blocks, struct track *track, const uint32_t *steps,
			 size_t count)
{
	size_t first = count - 1;

	while (first && !step_taken(steps[first - 1]))
		first--;
	if (first || track->state != TRACK_RUNNING)
		track->range_address = blocks[step_block(steps[first])].address;
	track->last_id = step_block(steps[count - 1]);
	track->last = blocks[track->last_id];
	track->state = step_taken(steps[count - 1]) ? TRACK_BRANCHED : TRACK_RUNNING;
	track->returned = track->last.kind == BLOCK_EXCEPTION_RETURN;
}

static void follow_mark(const struct catalog *catalog, struct track *track, const struct mark *mark)
{
	switch (mark->kind) {
	case MARK_CONTEXT:
		track->context = mark->detail;
		track->task = (uint32_t)mark->value;
		track->tid = (int32_t)(mark->value >> 32);
		track->pid = catalog->tasks.items[track->task].pid;
		break;
	case MARK_EXCEPTION:
		track->state = TRACK_EXCEPTION;
		track->exception = *mark;
		track->last = catalog->blocks.items[mark->value];
		break;
	case MARK_EXCEPTION_RETURN:
		track->returned = true;
		break;
	case MARK_LEAD_IN:
		track->lead_in = mark->detail;
		break;
	default:
		if (mark_breaks_flow(mark) || mark->kind == MARK_HANDOFF)
			track->state = TRACK_STOPPED;
	}
}

static bool is_sound(const struct catalog *catalog, const struct mark *mark)
{
	switch (mark->kind) {
	case MARK_CONTEXT:
		return (uint32_t)mark->value < catalog->tasks.count;
	case MARK_EXCEPTION:
		return mark->value < catalog->blocks.count && mark->detail <= EXCEPTION_FAULT;
	case MARK_GAP:
		return mark->value < catalog->blocks.count && mark->detail < GAP_COUNT;
	case MARK_TRANSACTION:
		return mark->detail <= TRANSACTION_FAIL;
	default:
		return true;
	}
}

static void visit_mark(struct flow_reader *reader, struct track *track, const struct mark *mark)
{
	if (reader->visitor->mark && is_visible(reader, track))
		reader->visitor->mark(reader->self, track, mark);
	follow_mark(&reader->catalog, track, mark);
}

/* Returns nonzero if a step names no block. Written so that the compiler uses vectors. */
static inline uint32_t widen(uint32_t *restrict to, const uint8_t *restrict from, size_t count,
			     size_t step_size, uint32_t block_count)
{
	uint32_t stray = 0;

	for (size_t i = 0; i < count; i++) {
		to[i] = step_size == 2 ? load16(from + 2 * i) : load32(from + 4 * i);
		stray |= step_block(to[i]) - 1 >= block_count;
	}
	return stray;
}

static bool load_steps(struct flow_reader *reader, const struct flow_header *header,
		       const uint8_t *from)
{
	uint32_t *to = vec_reserve(&reader->steps, (size_t)header->step_count + FLOW_STEP_SLACK);
	uint32_t block_count = (uint32_t)reader->catalog.blocks.count - 1;

	if (header->step_size == 2)
		return !widen(to, from, header->step_count, 2, block_count);
	return header->step_size == 4 && !widen(to, from, header->step_count, 4, block_count);
}

static struct error *read_flow(struct flow_reader *reader, const struct frame *frame)
{
	const struct flow_visitor *visitor = reader->visitor;
	struct cursor cursor = cursor_over(frame->payload.data, frame->payload.size);
	const struct flow_header *header = cursor_take(&cursor, sizeof(*header));

	if (!header)
		return error_new("a flow frame has no header");

	const struct mark *marks = cursor_take(&cursor, header->mark_count * sizeof(*marks));
	const uint8_t *packed =
		cursor_take(&cursor, (uint64_t)header->step_count * header->step_size);

	if (cursor.overrun || !header->step_size || !load_steps(reader, header, packed))
		return error_new("bad steps in a flow frame");

	const uint32_t *steps = reader->steps.items, *end = steps + header->step_count;

	for (const struct mark *mark = marks; mark < marks + header->mark_count; mark++) {
		if (mark->source >= MAX_SOURCES || mark->steps > end - steps ||
		    !is_sound(&reader->catalog, mark))
			return error_new("bad mark in a flow frame");

		struct track *track = track_of(reader, mark->source);

		if (mark->kind == MARK_TIME)
			reader->time = mark->value;
		else if (mark->kind != MARK_STEPS && mark->kind < MARK_KIND_COUNT)
			visit_mark(reader, track, mark);
		if (!mark->steps)
			continue;
		if (visitor->steps && is_visible(reader, track))
			visitor->steps(reader->self, track, steps, mark->steps);
		if (visitor->follows)
			follow_steps(reader->catalog.blocks.items, track, steps, mark->steps);
		steps += mark->steps;
	}
	return NULL;
}

struct error *flow_read(struct flow_reader *reader, const struct frame *frame,
			const struct record *record)
{
	if (frame->type == FRAME_FLOW)
		return read_flow(reader, frame);
	if (frame->type == FRAME_RESET) {
		if (reader->visitor->reset)
			reader->visitor->reset(reader->self);
		vec_each(track, &reader->tracks)
			track->last_id = 0;
	}
	return catalog_add(&reader->catalog, frame, record);
}

void flow_reader_finish(struct flow_reader *reader)
{
	vec_each(track, &reader->tracks)
		if (track->state != TRACK_STOPPED)
			visit_mark(reader, track,
				   &(struct mark){ .kind = MARK_PAUSE, .source = track->source });
}
