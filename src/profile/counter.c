/*
 * A step is one increment. A range, with the branch that ends it, is one more, in a cache of
 * passages; so the profile's tables are touched only on eviction.
 *
 * A shard counts the ranges that close in it and the branches whose target it sees, and follows its
 * lead-in without counting. That is why shards add up exactly.
 */
#include "profile/flow.h"

#define CACHE_BITS 17
#define QUEUE_SIZE ((size_t)1024)

/* IDs above those of a stream, for the blocks of a lane that a reset has taken. */
#define FIRST_KEPT_ID (MAX_BLOCKS + 1)

/* Block IDs. Without `first` the range has been counted already; without `target` no branch is. */
struct path {
	uint32_t first, last, target;
};

struct passage {
	struct path path;
	uint32_t count;
};

/* Where a source stands: in the range that began with the block `first`, after `step`; or zeros. */
struct lane {
	uint32_t first, step;
};

void flow_counter_init(struct flow_counter *counter, struct tally *tally)
{
	*counter = (struct flow_counter){ .tally = tally };
}

static const struct block *block_of(const struct flow_counter *counter, uint32_t id)
{
	return id < FIRST_KEPT_ID ? &counter->tally->catalog->blocks.items[id]
				  : &counter->kept.items[id - FIRST_KEPT_ID];
}

static void tally_path(struct flow_counter *counter, struct path path, uint64_t count)
{
	const struct block *last = block_of(counter, path.last);

	if (path.first)
		tally_range(counter->tally, block_of(counter, path.first), last, count);
	if (path.target)
		tally_branch(counter->tally, last, block_of(counter, path.target), count);
}

static void evict(struct flow_counter *counter, struct passage *passage, const struct path *path)
{
	if (passage->count)
		tally_path(counter, passage->path, passage->count);
	else
		vec_push(&counter->used_passages, (uint32_t)(passage - counter->passages));
	*passage = (struct passage){ *path, 0 };
}

static void drain_queue(struct flow_counter *counter)
{
	const uint64_t golden = UINT64_C(0x9e3779b97f4a7c15);
	const struct path *end = counter->queue.items + counter->queue.count;
	struct passage *cache = counter->passages;

	for (const struct path *path = counter->queue.items; path < end; path++) {
		uint64_t hash = (load64(path) + ((uint64_t)path->target << 16)) * golden;
		struct passage *passage = &cache[hash >> (64 - CACHE_BITS)];

		if (unlikely(memcmp(&passage->path, path, sizeof(*path)) != 0 ||
			     passage->count == UINT32_MAX))
			evict(counter, passage, path);
		passage->count++;
	}
	counter->queue.count = 0;
}

/* Whether a branch is taken is hard to predict, so this does not branch on it. */
static void follow_quickly(struct flow_counter *counter, struct lane *lane, const uint32_t *steps,
			   size_t count)
{
	struct path *path = counter->queue.items + counter->queue.count;
	uint64_t *runs = counter->runs.items;
	uint32_t first = lane->step ? lane->first : step_block(*steps), previous = lane->step;
	uint32_t last = step_block(previous);

	for (size_t i = 0; i < count; i++) {
		uint32_t step = steps[i], id = step_block(step);

		runs[step]++;
		*path = (struct path){ first, last, id };
		path += step_taken(previous);
		first = step_taken(previous) ? id : first;
		previous = step;
		last = id;
	}
	*lane = (struct lane){ first, previous };
	counter->queue.count = (size_t)(path - counter->queue.items);
}

/* `target` is where the flow went from a taken branch, or 0. */
static void close_range(struct flow_counter *counter, const struct track *track, uint32_t target)
{
	struct lane *lane = &counter->lanes.items[track->source];
	struct path path = { lane->first, step_block(lane->step),
			     step_taken(lane->step) ? target : 0 };

	if (lane->step && !track->lead_in)
		vec_push(&counter->queue, path);
	*lane = (struct lane){ 0 };
}

static bool runs_into(const struct block *block, const struct block *next)
{
	return block->image == next->image && block->offset + block->size == next->offset;
}

/* For a lead-in, and where flow may run straight from one image into another. */
static void follow_slowly(struct flow_counter *counter, const struct track *track, uint32_t step)
{
	struct lane *lane = &counter->lanes.items[track->source];
	uint32_t id = step_block(step);

	if (!lane->step || step_taken(lane->step) ||
	    !runs_into(block_of(counter, step_block(lane->step)), block_of(counter, id))) {
		close_range(counter, track, id);
		lane->first = id;
	}
	lane->step = step;
	counter->runs.items[step] += !track->lead_in;
}

static void take_in_new_blocks(struct flow_counter *counter)
{
	const struct catalog *catalog = counter->tally->catalog;

	for (size_t id = MAX(counter->runs.count / 2, 1); id < catalog->blocks.count; id++) {
		const struct block *block = &catalog->blocks.items[id];

		counter->has_edge |=
			block->count &&
			block->address + block->size >= catalog->regions.items[block->region].end;
	}
	(void)vec_at(&counter->runs, 2 * catalog->blocks.count - 1);
	if (!counter->passages)
		counter->passages = xcalloc((size_t)1 << CACHE_BITS, sizeof(*counter->passages));
}

static void count_steps(void *self, const struct track *track, const uint32_t *steps, size_t count)
{
	struct flow_counter *counter = self;
	struct lane *lane = vec_at(&counter->lanes, track->source);

	if (unlikely(counter->runs.count < 2 * counter->tally->catalog->blocks.count))
		take_in_new_blocks(counter);
	for (size_t done = 0, portion; done < count; done += portion) {
		portion = MIN(count - done, QUEUE_SIZE);
		(void)vec_reserve(&counter->queue, portion);
		if (likely(!counter->has_edge && !track->lead_in))
			follow_quickly(counter, lane, steps + done, portion);
		else
			for (size_t i = 0; i < portion; i++)
				follow_slowly(counter, track, steps[done + i]);
		if (counter->queue.count >= QUEUE_SIZE)
			drain_queue(counter);
	}
}

static void count_mark(void *self, const struct track *track, const struct mark *mark)
{
	struct flow_counter *counter = self;
	struct lane *lane = vec_at(&counter->lanes, track->source);

	if (mark->kind == MARK_EXCEPTION || mark->kind == MARK_GAP)
		close_range(counter, track, (uint32_t)mark->value);
	else if (mark_breaks_flow(mark) || (mark->kind == MARK_HANDOFF && step_taken(lane->step)))
		close_range(counter, track, 0);
	else if (mark->kind == MARK_HANDOFF)
		*lane = (struct lane){ 0 };
	else if (mark->kind == MARK_LEAD_IN && track->lead_in && step_taken(lane->step))
		lane->first = 0;
	if (mark->kind == MARK_NO_PATH && !track->lead_in)
		tally_no_path(counter->tally, mark->value);
}

static void flush(struct flow_counter *counter)
{
	const uint64_t *runs = counter->runs.items;

	if (counter->queue.count)
		drain_queue(counter);
	vec_each(index, &counter->used_passages) {
		struct passage *passage = &counter->passages[*index];

		tally_path(counter, passage->path, passage->count);
		*passage = (struct passage){ 0 };
	}
	for (uint32_t step = 0; step < counter->runs.count; step += 2)
		if (runs[step] || runs[step + 1])
			tally_block(counter->tally, block_of(counter, step_block(step)), runs[step],
				    runs[step + 1]);
	counter->used_passages.count = counter->runs.count = 0;
}

static uint32_t keep(struct flow_counter *counter, uint32_t id, uint32_t index)
{
	struct block block = *block_of(counter, id);

	*vec_at(&counter->kept, index) = block;
	return id ? FIRST_KEPT_ID + index : 0;
}

static void keep_lanes(void *self)
{
	struct flow_counter *counter = self;

	flush(counter);
	for (uint32_t source = 0; source < counter->lanes.count; source++) {
		struct lane *lane = &counter->lanes.items[source];

		lane->first = keep(counter, lane->first, 2 * source);
		lane->step = keep(counter, step_block(lane->step), 2 * source + 1) << 1 |
			     step_taken(lane->step);
	}
}

const struct flow_visitor flow_counting = {
	.sees_lead_in = true,
	.steps = count_steps,
	.mark = count_mark,
	.reset = keep_lanes,
};

void flow_counter_finish(struct flow_counter *counter, const struct flow_reader *reader)
{
	for (size_t source = 0; source < counter->lanes.count; source++)
		close_range(counter, &reader->tracks.items[source], 0);
	flush(counter);
	vec_free(&counter->lanes);
	vec_free(&counter->kept);
	vec_free(&counter->runs);
	vec_free(&counter->queue);
	vec_free(&counter->used_passages);
	free(counter->passages);
}
