#include "lib/batch.h"

/*
 * Few enough to stay in the processor's cache, and enough to hide the cost of a call from Python.
 */
#define BATCH_RECORDS 8192

struct batch_source {
	uint32_t thread;
	int16_t cpu;
	bool known;
	struct pending_branch pending;
};

/* What a range takes from its block. A zeroed one is filled in when it is first needed. */
struct range_head {
	uint64_t address;
	uint32_t count, place;
};

_Static_assert(offsetof(struct cspipe_range, time) == sizeof(struct range_head), "a range's head");
_Static_assert((int)CSPIPE_JUMP == BRANCH_JUMP &&
		       (int)CSPIPE_EXCEPTION_RETURN == BRANCH_EXCEPTION_RETURN,
	       "the kinds of branch are numbered alike");

static uint32_t place_id(struct record_batch *batch, struct place place)
{
	return lookups_place(batch->lookups, &batch->flow.catalog, place);
}

static void learn_head(struct record_batch *batch, uint32_t id)
{
	const struct block *block = &batch->flow.catalog.blocks.items[id];

	batch->heads.items[id] =
		(struct range_head){ block->address, block->count,
				     place_id(batch, (struct place){ .block = id }) };
}

static inline const struct range_head *head_of(struct record_batch *batch, uint32_t block)
{
	if (unlikely(!batch->heads.items[block].place))
		learn_head(batch, block);
	return &batch->heads.items[block];
}

/* Nearly every place is a block's first or last instruction, and those are remembered. */
static uint32_t known_place_id(struct record_batch *batch, struct place place)
{
	const struct block *block = place_block(&batch->flow.catalog, place);

	if (place.kept || !place.block || (place.at && place.at != block->size - block->last_size))
		return place_id(batch, place);
	if (!place.at)
		return head_of(batch, place.block)->place;

	uint32_t *known = vec_at(&batch->last_places, place.block);

	return *known = *known ?: place_id(batch, place);
}

static inline struct batch_source *source_of(struct record_batch *batch, const struct track *track)
{
	struct batch_source *source = vec_at(&batch->sources, track->source);

	if (unlikely(!source->known)) {
		int32_t cpu = batch->flow.catalog.sources.items[track->source].cpu;

		*source = (struct batch_source){ .cpu = (int16_t)(cpu > INT16_MAX ? NONE : cpu),
						 .known = true,
						 .pending = PENDING_STOPPED };
	}
	return source;
}

static struct cspipe_range blank_range(const struct record_batch *batch,
				       const struct batch_source *source, const struct track *track)
{
	return (struct cspipe_range){ .time = batch->flow.time,
				      .thread = source->thread,
				      .cpu = source->cpu,
				      .level = track->context & CONTEXT_LEVEL };
}

static void add_ranges(struct record_batch *batch, const struct batch_source *source,
		       const struct flow_item *item)
{
	struct cspipe_range blanks[2] = { blank_range(batch, source, item->track) };
	struct cspipe_range *range = vec_reserve(&batch->ranges, item->count);
	const struct range_head *heads = batch->heads.items;
	const uint32_t *end = item->steps + item->count;

	blanks[1] = blanks[0];
	blanks[1].taken = true;
	for (const uint32_t *at = item->steps; at < end; at++, range++) {
		uint32_t step = *at;

		if (unlikely(!heads[step_block(step)].place))
			learn_head(batch, step_block(step));
		memcpy(range, &heads[step_block(step)], sizeof(*heads));
		memcpy(&range->time, &blanks[step_taken(step)].time,
		       sizeof(*range) - sizeof(*heads));
	}
	batch->ranges.count += item->count;
}

static void add_branch(struct record_batch *batch, const struct batch_source *source,
		       const struct track *track, struct completed_branch done)
{
	const struct catalog *catalog = &batch->flow.catalog;
	const struct block *target = &catalog->blocks.items[done.to];
	unsigned kind = branch_flags_at(done.flags, target) & BRANCH_KIND;

	if (!kind || track->lead_in)
		return;

	struct cspipe_branch branch = {
		.from_address = place_block(catalog, done.from)->address + done.from.at,
		.to_address = target->address,
		.from_place = known_place_id(batch, done.from),
		.to_place = known_place_id(batch, (struct place){ .block = done.to }),
		.time = batch->flow.time,
		.thread = source->thread,
		.cpu = source->cpu,
		.kind = (uint16_t)kind,
	};

	vec_push(&batch->branches, branch);
}

static void add_branches(struct record_batch *batch, struct batch_source *source,
			 const struct flow_item *item)
{
	struct pending_branch *pending = &source->pending;

	for (const uint32_t *step = item->steps; step < item->steps + item->count; step++) {
		if (pending->flags)
			add_branch(batch, source, item->track,
				   (struct completed_branch){ pending->flags, pending->from,
							      step_block(*step) });
		pending_leave(pending, &batch->flow.catalog, *step);
	}
}

static void enter_call(void *self, struct stack *stack)
{
	struct record_batch *batch = self;

	vec_last(&stack->frames)->tag = batch->sources.items[stack->source].thread;
}

static void add_call(void *self, struct stack *stack)
{
	struct record_batch *batch = self;
	const struct stack_frame *frame = vec_last(&stack->frames);

	if (frame->entry == ENTRY_PART)
		return;

	struct cspipe_call call = {
		.time = frame->start.time,
		.duration = stack->clock.time - frame->start.time,
		.instructions = stack->clock.instructions - frame->start.instructions,
		.place = known_place_id(batch, frame->entered),
		.caller = known_place_id(batch, frame->caller),
		.thread = frame->tag,
		.depth = frame->depth,
		.exact = frame_is_exact(stack, frame),
	};

	vec_push(&batch->calls, call);
}

static void add_mark(struct record_batch *batch, const struct batch_source *source,
		     const struct mark *mark)
{
	static const uint16_t kinds[MARK_KIND_COUNT] = {
		[MARK_GAP] = CSPIPE_GAP,
		[MARK_PAUSE] = CSPIPE_PAUSE,
		[MARK_EXCEPTION] = CSPIPE_EXCEPTION,
		[MARK_CYCLES] = CSPIPE_CYCLES,
		[MARK_EVENT] = CSPIPE_EVENT,
	};
	struct cspipe_mark added = { .value = mark->kind == MARK_GAP	  ? mark->detail
					      : mark->kind == MARK_CYCLES ? mark->value
									  : mark->number,
				     .ranges_before = (uint32_t)batch->ranges.count,
				     .time = batch->flow.time,
				     .thread = source->thread,
				     .cpu = source->cpu,
				     .kind = kinds[mark->kind] };

	if (mark->kind == MARK_GAP || mark->kind == MARK_EXCEPTION)
		added.place =
			known_place_id(batch, (struct place){ .block = (uint32_t)mark->value });
	if (added.kind)
		vec_push(&batch->marks, added);
}

/* A shard's lead-in is followed, but gives no records: the shard before has them. */
static void take_mark(struct record_batch *batch, struct batch_source *source,
		      const struct track *track, const struct mark *mark)
{
	unsigned kinds = track->lead_in ? 0 : batch->kinds;
	struct completed_branch done;

	if (batch->kinds & CSPIPE_BRANCHES && pending_take_mark(&source->pending, mark, &done))
		add_branch(batch, source, track, done);
	if (kinds & CSPIPE_CALLS)
		stacks_mark(&batch->stacks, track, mark);
	if (kinds & CSPIPE_MARKS)
		add_mark(batch, source, mark);
	if (kinds & CSPIPE_RANGES && mark->kind == MARK_NO_PATH) {
		vec_push(&batch->ranges, blank_range(batch, source, track));
		vec_last(&batch->ranges)->count = (uint32_t)MIN(mark->value, UINT32_MAX);
	}
	if (mark->kind == MARK_CONTEXT)
		source->thread =
			lookups_thread(batch->lookups, &batch->flow.catalog, (uint32_t)mark->value,
				       (int32_t)(mark->value >> 32));
}

static void take_steps(struct record_batch *batch, struct batch_source *source,
		       const struct flow_item *item)
{
	unsigned kinds = item->track->lead_in ? 0 : batch->kinds;

	if (kinds & CSPIPE_RANGES)
		add_ranges(batch, source, item);
	if (batch->kinds & CSPIPE_BRANCHES)
		add_branches(batch, source, item);
	if (kinds & CSPIPE_CALLS)
		stacks_steps(&batch->stacks, item->track, item->steps, item->count);
}

bool batch_fill(struct record_batch *batch)
{
	for (struct flow_item item; batch_size(batch) < BATCH_RECORDS;) {
		if (!flow_next(&batch->flow, &item))
			return false;

		struct batch_source *source = source_of(batch, item.track);

		if (item.mark)
			take_mark(batch, source, item.track, item.mark);
		else
			take_steps(batch, source, &item);
	}
	return true;
}

void batch_begin_stream(struct record_batch *batch, uint32_t stages)
{
	static const struct stack_visitor visitor = { .enter = enter_call, .leave = add_call };

	lookups_begin_stream(batch->lookups);
	flow_reader_init(&batch->flow, stages, NULL, NULL);
	stacks_init(&batch->stacks, &batch->flow, &visitor, batch);
	batch->sources.count = batch->heads.count = batch->last_places.count = 0;
}

struct error *batch_add(struct record_batch *batch, const struct frame *frame,
			const struct record *record)
{
	if (frame->type == FRAME_RESET) {
		kept_places_begin(&batch->kept);
		vec_each(source, &batch->sources)
			place_keep(&batch->kept, &batch->flow.catalog, &source->pending.from);
		stacks_reset(&batch->stacks);
		batch->heads.count = batch->last_places.count = 0;
	}
	TRY(flow_reader_add(&batch->flow, frame, record));
	vec_at(&batch->heads, batch->flow.catalog.blocks.count - 1);
	return NULL;
}

void batch_end_stream(struct record_batch *batch)
{
	stacks_free(&batch->stacks);
	flow_reader_free(&batch->flow);
	kept_places_free(&batch->kept);
}

size_t batch_size(const struct record_batch *batch)
{
	return batch->ranges.count + batch->branches.count + batch->calls.count +
	       batch->marks.count;
}

void batch_empty(struct record_batch *batch)
{
	batch->ranges.count = batch->branches.count = batch->calls.count = batch->marks.count = 0;
}

void batch_free(struct record_batch *batch)
{
	vec_free(&batch->ranges);
	vec_free(&batch->branches);
	vec_free(&batch->calls);
	vec_free(&batch->marks);
	vec_free(&batch->sources);
	vec_free(&batch->heads);
	vec_free(&batch->last_places);
}
