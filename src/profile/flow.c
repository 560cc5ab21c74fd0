/*
 * Each step is one increment in a cache of passages. A taken step's passage also says where its
 * range began and where its branch went, so the profile's tables are touched only on eviction.
 *
 * A range is counted when it closes, and a branch when its target is seen. Both are read from the
 * track, which the reader keeps through a shard's lead-in; that is why shards add up exactly.
 */
#include "profile/flow.h"

#define CACHE_BITS 17

/* A key is: the range's bytes before the step (15 bits), the next block or 0 (24), the step (25).
 */
#define TARGET_SHIFT 25
#define LEAD_SHIFT 49
#define BRANCH_ONLY 0x7fff /* as the lead: the step and its range have been counted already */

_Static_assert(MAX_BLOCKS < 1 << (LEAD_SHIFT - TARGET_SHIFT), "block IDs fit in a key");

struct passage {
	uint64_t key, count;
};

void flow_counter_init(struct flow_counter *counter, struct tally *tally)
{
	*counter = (struct flow_counter){ .tally = tally };
}

static const struct block *block_of(const struct flow_counter *counter, uint32_t id)
{
	return &counter->tally->catalog->blocks.items[id];
}

static void tally_step(struct flow_counter *counter, uint32_t step, uint64_t lead, uint64_t count)
{
	counter->runs.items[step] += count;
	if (step_taken(step))
		tally_range(counter->tally, block_of(counter, step_block(step)), lead, count);
}

static void tally_passage(struct flow_counter *counter, const struct passage *passage)
{
	uint64_t lead = passage->key >> LEAD_SHIFT, path = passage->key - (lead << LEAD_SHIFT);
	uint32_t target = (uint32_t)(path >> TARGET_SHIFT), step = path % (1U << TARGET_SHIFT);

	if (lead != BRANCH_ONLY)
		tally_step(counter, step, lead, passage->count);
	if (target)
		tally_branch(counter->tally, block_of(counter, step_block(step)),
			     block_of(counter, target), passage->count);
}

static void evict(struct flow_counter *counter, struct passage *passage, uint64_t key)
{
	if (passage->key)
		tally_passage(counter, passage);
	else
		vec_push(&counter->used_passages, (uint32_t)(passage - counter->passages));
	*passage = (struct passage){ key, 0 };
}

/* Whether a branch is taken is hard to predict, so this does not branch on it. */
static inline void pass(struct flow_counter *counter, struct passage *cache, uint32_t step,
			uint64_t lead, uint64_t target)
{
	uint64_t taken = -(uint64_t)step_taken(step);
	uint64_t key = step | ((lead << LEAD_SHIFT | target << TARGET_SHIFT) & taken);
	struct passage *passage = &cache[key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - CACHE_BITS)];

	if (unlikely(passage->key != key))
		evict(counter, passage, key);
	passage->count++;
}

static bool continues(const struct block *block, const struct block *next)
{
	return block->image == next->image && block->offset + block->size == next->offset;
}

/* Positions differ as addresses do within one mapping, and by very much between two. */
static void place_new_blocks(struct flow_counter *counter)
{
	size_t count = counter->tally->catalog->blocks.count;

	if (!counter->passages)
		counter->passages = xcalloc((size_t)1 << CACHE_BITS, sizeof(*counter->passages));
	while (counter->positions.count < count) {
		const struct block *block = block_of(counter, (uint32_t)counter->positions.count);
		uint64_t mapping[] = { block->image, block->address - block->offset };

		vec_push(&counter->positions,
			 block->address + hash_bytes(mapping, sizeof(mapping)));
	}
	vec_at(&counter->runs, 2 * count - 1);
}

static void close_range(struct flow_counter *counter, const struct track *track)
{
	tally_range(counter->tally, &track->last, track->last.address - track->range_address, 1);
}

/* Joins the first step to the flow before it, and returns the position where its range began. */
static uint64_t join(struct flow_counter *counter, const struct track *track, uint32_t first)
{
	const struct block *block = block_of(counter, first);
	uint64_t position = counter->positions.items[first];

	if (track->state == TRACK_BRANCHED && track->last_id)
		pass(counter, counter->passages, track->last_id << 1 | 1, BRANCH_ONLY, first);
	else if (track->state == TRACK_BRANCHED)
		tally_branch(counter->tally, &track->last, block, 1);
	else if (track->state == TRACK_RUNNING && continues(&track->last, block))
		return position - (block->address - track->range_address);
	else if (track->state == TRACK_RUNNING)
		close_range(counter, track);
	return position;
}

/* A step far from its range's start: the range is long, or has left its image. Returns the start.
 */
static uint64_t count_distant_step(struct flow_counter *counter, uint32_t previous, uint32_t step,
				   uint32_t next, uint64_t start)
{
	const uint64_t *positions = counter->positions.items;
	uint32_t id = step_block(step);

	if (previous && !continues(block_of(counter, previous), block_of(counter, id))) {
		tally_range(counter->tally, block_of(counter, previous),
			    positions[previous] - start, 1);
		start = positions[id];
	}
	tally_step(counter, step, positions[id] - start, 1);
	if (step_taken(step))
		pass(counter, counter->passages, step, BRANCH_ONLY, next);
	return start;
}

static void count_steps(void *self, const struct track *track, const uint32_t *steps, size_t count)
{
	struct flow_counter *counter = self;

	if (unlikely(counter->positions.count < counter->tally->catalog->blocks.count))
		place_new_blocks(counter);

	const uint64_t *positions = counter->positions.items;
	struct passage *cache = counter->passages;
	uint64_t start = join(counter, track, step_block(steps[0]));
	uint64_t position = positions[step_block(steps[0])];

	for (size_t i = 0; i < count; i++) {
		uint32_t step = steps[i], next = i + 1 < count ? step_block(steps[i + 1]) : 0;

		if (likely(position - start < BRANCH_ONLY))
			pass(counter, cache, step, position - start, next);
		else
			start = count_distant_step(counter, i ? step_block(steps[i - 1]) : 0, step,
						   next, start);
		position = positions[next];
		start ^= (start ^ position) & -(uint64_t)step_taken(step);
	}
}

static void count_mark(void *self, const struct track *track, const struct mark *mark)
{
	struct flow_counter *counter = self;
	bool has_location = (mark->kind == MARK_EXCEPTION || mark->kind == MARK_GAP) && mark->value;

	if (track->state == TRACK_BRANCHED && has_location)
		tally_branch(counter->tally, &track->last, block_of(counter, (uint32_t)mark->value),
			     1);
	if (track->state == TRACK_RUNNING &&
	    (mark->kind == MARK_EXCEPTION || mark_breaks_flow(mark)))
		close_range(counter, track);
	if (mark->kind == MARK_NO_PATH)
		tally_no_path(counter->tally, mark->value);
}

static void flush(void *self)
{
	struct flow_counter *counter = self;
	const uint64_t *runs = counter->runs.items;

	vec_each(index, &counter->used_passages) {
		tally_passage(counter, &counter->passages[*index]);
		counter->passages[*index].key = 0;
	}
	for (uint32_t step = 0; step < counter->runs.count; step += 2)
		if (runs[step] || runs[step + 1])
			tally_block(counter->tally, block_of(counter, step_block(step)), runs[step],
				    runs[step + 1]);
	counter->used_passages.count = counter->positions.count = counter->runs.count = 0;
}

const struct flow_visitor flow_counting = {
	.follows = true,
	.steps = count_steps,
	.mark = count_mark,
	.reset = flush,
};

void flow_counter_finish(struct flow_counter *counter)
{
	flush(counter);
	vec_free(&counter->positions);
	vec_free(&counter->runs);
	vec_free(&counter->used_passages);
	free(counter->passages);
}
