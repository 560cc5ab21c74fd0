/*
 * A step is one increment. A range, with the branch that ends it, is one more, in a cache of
 * paths; so the profile's tables are touched only on eviction.
 *
 * A shard counts the ranges that close in it and the branches whose target it sees, and follows its
 * lead-in without counting. That is why shards add up exactly.
 */
#include "profile/counter.h"

#include "flow/block_weights.h"

#define CACHE_BITS 17
#define QUEUE_SIZE ((size_t)1024)

/* Block IDs. Without `first` the range has been counted already; without `target` no branch is. */
struct range_path {
	uint32_t first, last, target;
};

struct counted_path {
	struct range_path path;
	uint32_t count;
};

/* A source's range so far, by its first and last block; zeroed if it has none. */
struct open_range {
	struct place first, last;
	bool taken; /* its last block ended in a taken branch */
};

static struct profile_binary *binary_of(struct counter *counter, uint32_t image)
{
	struct profile_binary **binary = vec_at(&counter->binaries, image);

	if (!*binary)
		*binary = profile_binary(counter->profile, &counter->catalog->images.items[image]);
	return *binary;
}

/* Where a symbol was last found, which saves looking up its names for each block. */
struct known_function {
	const struct profile_binary *binary;
	size_t index;
};

static struct profile_function *function_of(struct counter *counter, uint32_t image,
					    uint32_t symbol)
{
	struct profile_binary *binary = binary_of(counter, image);
	struct known_function *known = vec_at(&counter->functions, symbol);

	if (known->binary != binary) {
		const struct profile_function *function = profile_function(
			counter->profile, binary, &counter->catalog->symbols.items[symbol]);

		known->binary = binary;
		known->index =
			(size_t)(function - (struct profile_function *)binary->functions.entries);
	}
	return (struct profile_function *)binary->functions.entries + known->index;
}

static bool is_symbolized(const struct counter *counter)
{
	return counter->catalog->stages & STAGE_SYMBOLIZE;
}

static bool starts_symbol(const struct counter *counter, uint32_t symbol, uint64_t offset)
{
	return symbol && counter->catalog->symbols.items[symbol].offset == offset;
}

static void add_range(struct table *table, const struct block *first, const struct block *last,
		      uint64_t count)
{
	struct counts_range *range =
		table_get(table, (uint64_t[]){ first->offset, block_last_offset(last) });

	range->count += count;
}

static void add_branch(struct profile_binary *binary, uint64_t from, uint64_t to, uint64_t count)
{
	struct counts_branch *branch = table_get(&binary->branches, (uint64_t[]){ from, to });

	branch->count += count;
}

static void add_transfer(struct counter *counter, const struct block *from, const struct block *to,
			 uint64_t count)
{
	struct profile_binary *source = binary_of(counter, from->image);
	struct profile_binary *target = binary_of(counter, to->image);
	uint32_t symbol = to->first.symbol;

	if (source == target) {
		add_branch(source, block_last_offset(from), to->offset, count);
	} else {
		add_branch(source, block_last_offset(from), COUNTS_OUTSIDE, count);
		add_branch(target, COUNTS_OUTSIDE, to->offset, count);
	}
	if (from->kind == BLOCK_RETURN)
		((struct counts_amount *)table_get(&target->returns, &to->offset))->amount += count;
	if (from->kind == BLOCK_CALL || from->kind == BLOCK_INDIRECT_CALL) {
		if (!symbol && is_symbolized(counter))
			function_of(counter, to->image, 0)->entries += count;
	} else if (from->last.symbol == symbol && starts_symbol(counter, symbol, to->offset)) {
		function_of(counter, to->image, symbol)->loops += count;
	}
}

static void add_block(struct counter *counter, const struct block *block, uint64_t untaken,
		      uint64_t taken)
{
	uint64_t weight = counter->weights.count
				  ? counter->weights.items[block - counter->catalog->blocks.items]
				  : 0;
	struct block_part part = { 0 };
	uint64_t done = 0;

	add_range(&binary_of(counter, block->image)->blocks, block, block, untaken + taken);
	if (block->kind != BLOCK_PLAIN && block->flags & BLOCK_CONDITIONAL) {
		struct counts_condition *condition =
			table_get(&binary_of(counter, block->image)->conditions,
				  &(uint64_t){ block_last_offset(block) });

		condition->taken += taken;
		condition->untaken += untaken;
	}
	while (is_symbolized(counter) && block_next_part(counter->catalog, block, &part)) {
		struct profile_function *function = function_of(counter, block->image, part.symbol);

		function->instructions += (untaken + taken) * part.count;
		function->weight += share_of(weight, done + part.count, block->count) -
				    share_of(weight, done, block->count);
		done += part.count;
		if (starts_symbol(counter, part.symbol, block->offset + part.start))
			function->entries += untaken + taken;
	}
}

static const struct block *block_of(const struct counter *counter, uint32_t id)
{
	return &counter->catalog->blocks.items[id];
}

static void add_path(struct counter *counter, struct place first, struct place last,
		     uint32_t target, uint64_t count)
{
	const struct block *end = place_block(counter->catalog, last);

	if (place_is_known(first))
		add_range(&binary_of(counter, end->image)->ranges,
			  place_block(counter->catalog, first), end, count);
	if (target)
		add_transfer(counter, end, block_of(counter, target), count);
}

static void add_cached(struct counter *counter, const struct counted_path *slot)
{
	add_path(counter, (struct place){ .block = slot->path.first },
		 (struct place){ .block = slot->path.last }, slot->path.target, slot->count);
}

static void evict(struct counter *counter, struct counted_path *slot, const struct range_path *path)
{
	if (slot->count)
		add_cached(counter, slot);
	else
		vec_push(&counter->used_slots, (uint32_t)(slot - counter->cache));
	*slot = (struct counted_path){ *path, 0 };
}

static void drain_queue(struct counter *counter)
{
	const uint64_t golden = UINT64_C(0x9e3779b97f4a7c15);
	const struct range_path *end = counter->queue.items + counter->queue.count;
	struct counted_path *cache = counter->cache;

	for (const struct range_path *path = counter->queue.items; path < end; path++) {
		uint64_t hash = (load64(path) + ((uint64_t)path->target << 16)) * golden;
		struct counted_path *slot = &cache[hash >> (64 - CACHE_BITS)];

		if (unlikely(memcmp(&slot->path, path, sizeof(*path)) != 0 ||
			     slot->count == UINT32_MAX))
			evict(counter, slot, path);
		slot->count++;
	}
	counter->queue.count = 0;
}

/* Whether a branch is taken is hard to predict, so this does not branch on it. */
static void follow_quickly(struct counter *counter, struct open_range *range, const uint32_t *steps,
			   size_t count)
{
	struct range_path *path = counter->queue.items + counter->queue.count;
	uint64_t *runs = counter->runs.items;
	uint32_t last = range->last.block, previous = last << 1 | range->taken;
	uint32_t first = last ? range->first.block : step_block(*steps);

	for (size_t i = 0; i < count; i++) {
		uint32_t step = steps[i], id = step_block(step);

		runs[step]++;
		*path = (struct range_path){ first, last, id };
		path += step_taken(previous);
		first = step_taken(previous) ? id : first;
		previous = step;
		last = id;
	}
	*range = (struct open_range){ { .block = first }, { .block = last }, step_taken(previous) };
	counter->queue.count = (size_t)(path - counter->queue.items);
}

static bool is_kept(const struct open_range *range)
{
	return range->first.kept || range->last.kept;
}

/* `target` is where the flow went from a taken branch, or 0. */
static void close_range(struct counter *counter, const struct track *track, uint32_t target)
{
	struct open_range *range = &counter->open_ranges.items[track->source];
	struct range_path path = { range->first.block, range->last.block,
				   range->taken ? target : 0 };

	if (is_kept(range) && !track->lead_in)
		add_path(counter, range->first, range->last, path.target, 1);
	else if (path.last && !track->lead_in)
		vec_push(&counter->queue, path);
	*range = (struct open_range){ 0 };
}

static bool runs_into(const struct block *block, const struct block *next)
{
	return block->image == next->image && block->offset + block->size == next->offset;
}

/* For a lead-in, after a reset, and where flow may run straight from one image into another. */
static void follow_slowly(struct counter *counter, const struct track *track, uint32_t step)
{
	struct open_range *range = &counter->open_ranges.items[track->source];
	struct place place = { .block = step_block(step) };

	if (!place_is_known(range->last) || range->taken ||
	    !runs_into(place_block(counter->catalog, range->last),
		       block_of(counter, place.block))) {
		close_range(counter, track, place.block);
		range->first = place;
	}
	range->last = place;
	range->taken = step_taken(step);
	counter->runs.items[step] += !track->lead_in;
}

static void take_in_new_blocks(struct counter *counter)
{
	const struct catalog *catalog = counter->catalog;

	for (size_t id = MAX(counter->runs.count / 2, 1); id < catalog->blocks.count; id++) {
		const struct block *block = &catalog->blocks.items[id];

		counter->has_edge |=
			block->count &&
			block->address + block->size >= catalog->regions.items[block->region].end;
	}
	(void)vec_at(&counter->runs, 2 * catalog->blocks.count - 1);
	if (counter->sharer)
		(void)vec_at(&counter->weights, catalog->blocks.count - 1);
	if (!counter->cache)
		counter->cache = xcalloc((size_t)1 << CACHE_BITS, sizeof(*counter->cache));
}

/* Of the steps or mark that the sharer is passing on. */
static uint64_t weight_now(const struct counter *counter)
{
	const struct share *now = &counter->sharer->now;

	return counter->profile->weight == WEIGHT_CYCLES ? now->cycles : now->duration;
}

static void count_steps(void *self, const struct track *track, const uint32_t *steps, size_t count)
{
	struct counter *counter = self;
	struct open_range *range = vec_at(&counter->open_ranges, track->source);

	if (unlikely(counter->runs.count < 2 * counter->catalog->blocks.count))
		take_in_new_blocks(counter);
	if (counter->sharer)
		block_weights_add(counter->weights.items, counter->sharer, weight_now(counter),
				  steps, count);
	for (size_t done = 0, portion; done < count; done += portion) {
		portion = MIN(count - done, QUEUE_SIZE);
		(void)vec_reserve(&counter->queue, portion);
		if (likely(!counter->has_edge && !track->lead_in && !is_kept(range)))
			follow_quickly(counter, range, steps + done, portion);
		else
			for (size_t i = 0; i < portion; i++)
				follow_slowly(counter, track, steps[done + i]);
		if (counter->queue.count >= QUEUE_SIZE)
			drain_queue(counter);
	}
}

static void count_mark(void *self, const struct track *track, const struct mark *mark)
{
	struct counter *counter = self;
	struct open_range *range = vec_at(&counter->open_ranges, track->source);

	if (mark->kind == MARK_EXCEPTION || mark->kind == MARK_GAP || mark->kind == MARK_PAUSE)
		close_range(counter, track, (uint32_t)mark->value);
	else if (mark->kind == MARK_NO_PATH || (mark->kind == MARK_HANDOFF && range->taken))
		close_range(counter, track, 0);
	else if (mark->kind == MARK_HANDOFF)
		*range = (struct open_range){ 0 };
	else if (mark->kind == MARK_LEAD_IN && track->lead_in && range->taken)
		range->first = (struct place){ 0 };
	if (track->lead_in)
		return;
	if (mark->kind == MARK_GAP)
		counter->profile->gaps |= UINT64_C(1) << mark->detail;
	if (mark->kind == MARK_NO_PATH && is_symbolized(counter))
		function_of(counter, 0, 0)->instructions += mark->value;
	if (counter->sharer && weight_now(counter))
		function_of(counter, 0, 0)->weight += weight_now(counter);
}

static void flush(struct counter *counter)
{
	const uint64_t *runs = counter->runs.items;

	if (counter->queue.count)
		drain_queue(counter);
	vec_each(index, &counter->used_slots) {
		struct counted_path *slot = &counter->cache[*index];

		add_cached(counter, slot);
		*slot = (struct counted_path){ 0 };
	}
	for (uint32_t step = 0; step < counter->runs.count; step += 2)
		if (runs[step] || runs[step + 1])
			add_block(counter, block_of(counter, step_block(step)), runs[step],
				  runs[step + 1]);
	counter->used_slots.count = counter->runs.count = counter->weights.count = 0;
}

static void keep_open_ranges(void *self)
{
	struct counter *counter = self;

	flush(counter);
	kept_places_begin(&counter->kept);
	vec_each(range, &counter->open_ranges) {
		place_keep(&counter->kept, counter->catalog, &range->first);
		place_keep(&counter->kept, counter->catalog, &range->last);
	}
}

const struct flow_visitor counter_visitor = {
	.sees_lead_in = true,
	.steps = count_steps,
	.mark = count_mark,
	.reset = keep_open_ranges,
};

void counter_finish(struct counter *counter, const struct flow_reader *reader)
{
	for (size_t source = 0; source < counter->open_ranges.count; source++)
		close_range(counter, &reader->tracks.items[source], 0);
	flush(counter);
	vec_free(&counter->open_ranges);
	kept_places_free(&counter->kept);
	vec_free(&counter->runs);
	vec_free(&counter->weights);
	vec_free(&counter->queue);
	vec_free(&counter->used_slots);
	free(counter->cache);
	vec_free(&counter->functions);
}
