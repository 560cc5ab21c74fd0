#include "diff/divergence.h"

#define SPILL_MEMORY (32 * MIB)

/* Turns are stored this many at a time: enough to compress, but few for each of many threads. */
#define PAGE_TURNS 2048

/* In `block_turns`: the block does not end in a branch. Where such blocks end depends on chance. */
#define NO_BRANCH 1

void comparison_init(struct comparison *comparison)
{
	*comparison =
		(struct comparison){ .sites = TABLE(struct branch_site, key),
				     .threads = THREAD_TABLE(size_t),
				     .spill = { .memory_limit = SPILL_MEMORY, .compress = true } };
}

static void drop_turns(struct comparison *comparison, struct thread_path *path)
{
	for (size_t i = path->pages.head; i < path->pages.count; i++)
		spill_drop(&comparison->spill, path->pages.items[i]);
	vec_free(&path->pages);
	vec_free(&path->page);
	vec_free(&path->unstored);
	path->pages.head = path->page.head = 0;
}

void comparison_free(struct comparison *comparison)
{
	vec_each(path, &comparison->paths) {
		drop_turns(comparison, *path);
		vec_free(&(*path)->divergence.stack);
		free(*path);
	}
	vec_free(&comparison->paths);
	vec_free(&comparison->block_turns);
	table_free(&comparison->sites);
	names_free(&comparison->names);
	spill_free(&comparison->spill);
}

void comparison_begin_run(struct comparison *comparison, unsigned run)
{
	comparison->run = run;
	comparison->thread_count = 0;
	comparison->has_stray_gap = false;
}

static void note_gap(const struct comparison *comparison, struct thread_path *path)
{
	path->has_gap = true;
	if (!comparison->run)
		path->first_gap = MIN(path->first_gap, path->length);
	else if (!path->has_diverged)
		path->divergence.after_gap = true;
}

static struct thread_path *path_of(struct comparison *comparison, const struct track *track)
{
	size_t *number = thread_table_get(&comparison->threads, track->tid, track->source);
	bool in_kernel = track->context & CONTEXT_LEVEL_KNOWN && track->context & CONTEXT_LEVEL;

	if (unlikely(!*number)) {
		*number = ++comparison->thread_count;
		while (comparison->paths.count < 2 * *number)
			vec_push(&comparison->paths,
				 xmemdup(&(struct thread_path){ .tids = { NONE, NONE },
								.first_gap = UINT64_MAX },
					 sizeof(struct thread_path)));
		for (size_t i = 2 * *number - 2; i < 2 * *number; i++) {
			comparison->paths.items[i]->tids[comparison->run] = track->tid;
			if (comparison->has_stray_gap)
				note_gap(comparison, comparison->paths.items[i]);
		}
	}
	return comparison->paths.items[2 * *number - 2 + in_kernel];
}

/* The turn of the block's branch when it is not taken, or NO_BRANCH. */
static uint32_t find_turn(struct comparison *comparison, const struct catalog *catalog,
			  const struct block *block)
{
	if (block->kind == BLOCK_PLAIN)
		return NO_BRANCH;

	const struct symbol_record *symbol = &catalog->symbols.items[block->last.symbol];
	const struct line_record *line = &catalog->lines.items[block->last.line];
	autofree char *binary = image_name(&catalog->images.items[block->image]);
	struct branch_site_key key = { names_intern(&comparison->names, basename(binary)),
				       names_intern(&comparison->names, symbol->name),
				       block_last_offset(block) - symbol->offset };
	struct branch_site *site = table_get(&comparison->sites, &key);

	if (!site->file) {
		site->file = names_intern(&comparison->names, line->file);
		site->line = line->number;
		site->is_conditional = block->flags & BLOCK_CONDITIONAL;
	}
	return 2 * (uint32_t)(site - (struct branch_site *)comparison->sites.entries + 1);
}

static inline uint32_t turn_of(struct comparison *comparison, const struct catalog *catalog,
			       uint32_t step)
{
	uint32_t *turn = &comparison->block_turns.items[step_block(step)];

	if (unlikely(!*turn))
		*turn = find_turn(comparison, catalog, &catalog->blocks.items[step_block(step)]);
	return *turn == NO_BRANCH ? 0 : *turn | step_taken(step);
}

static void store_steps(struct comparison *comparison, struct thread_path *path,
			const struct catalog *catalog, const uint32_t *steps, size_t count)
{
	uint32_t *start = vec_reserve(&path->unstored, count), *to = start;
	struct spilled page;

	for (size_t i = 0; i < count; i++) {
		*to = turn_of(comparison, catalog, steps[i]);
		to += *to != 0;
	}
	path->unstored.count += (size_t)(to - start);
	path->length += (size_t)(to - start);
	if (path->unstored.count < PAGE_TURNS)
		return;
	if (!comparison->error)
		comparison->error = spill_put(&comparison->spill, (struct bytes){ 0 },
					      (struct bytes){ (const void *)path->unstored.items,
							      path->unstored.count * sizeof(*to) },
					      &page);
	if (!comparison->error)
		vec_push(&path->pages, page);
	vec_free(&path->unstored);
}

/* The first run's next turn, or 0 at its end. */
static inline uint32_t next_turn(struct comparison *comparison, struct thread_path *path)
{
	if (likely(fifo_length(&path->page)))
		return path->page.items[path->page.head++];
	path->page.head = path->page.count = 0;
	if (fifo_length(&path->pages)) {
		struct spilled page = *fifo_front(&path->pages);
		size_t count = page.size / sizeof(uint32_t);

		fifo_pop(&path->pages);
		comparison->error =
			error_first(comparison->error, spill_take(&comparison->spill, page,
								  vec_reserve(&path->page, count)));
		path->page.count = comparison->error ? 0 : count;
	} else {
		vec_append(&path->page, path->unstored.items, path->unstored.count);
		vec_free(&path->unstored);
	}
	return path->page.count ? path->page.items[path->page.head++] : 0;
}

static void diverge(struct comparison *comparison, struct thread_path *path, uint32_t first,
		    uint32_t second)
{
	path->has_diverged = true;
	path->divergence.turns[0] = first;
	path->divergence.turns[1] = second;
	path->divergence.after_gap |= path->first_gap <= path->divergence.shared;
	drop_turns(comparison, path);
}

struct divergence *comparison_steps(struct comparison *comparison, const struct catalog *catalog,
				    const struct track *track, const uint32_t *steps, size_t count,
				    size_t *at)
{
	struct thread_path *path = path_of(comparison, track);

	(void)vec_at(&comparison->block_turns, catalog->blocks.count);
	if (!comparison->run)
		store_steps(comparison, path, catalog, steps, count);
	if (!comparison->run || path->has_diverged)
		return NULL;
	for (size_t i = 0; i < count; i++) {
		uint32_t turn = turn_of(comparison, catalog, steps[i]);
		uint32_t expected = turn ? next_turn(comparison, path) : 0;

		if (unlikely(turn != expected)) {
			diverge(comparison, path, expected, turn);
			*at = i;
			return &path->divergence;
		}
		path->divergence.shared += turn != 0;
		path->divergence.last = turn ?: path->divergence.last;
	}
	return NULL;
}

void comparison_gap(struct comparison *comparison, const struct track *track)
{
	const size_t *number = thread_table_get(&comparison->threads, track->tid, track->source);

	if (*number)
		note_gap(comparison, path_of(comparison, track));
	else
		comparison->has_stray_gap = true;
}

void comparison_reset(struct comparison *comparison)
{
	comparison->block_turns.count = 0;
}

static struct error *take_error(struct comparison *comparison)
{
	struct error *error = comparison->error;

	comparison->error = NULL;
	return error;
}

struct error *comparison_end_stream(struct comparison *comparison)
{
	thread_table_free(&comparison->threads);
	comparison_reset(comparison);
	return take_error(comparison);
}

struct error *comparison_finish(struct comparison *comparison)
{
	vec_each(path, &comparison->paths) {
		uint32_t more = (*path)->has_diverged ? 0 : next_turn(comparison, *path);

		if (more)
			diverge(comparison, *path, more, 0);
	}
	return take_error(comparison);
}
