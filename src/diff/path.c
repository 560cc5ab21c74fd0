#include "diff/path.h"

#define SPILL_MEMORY (64 * MIB)

/* Turns are stored this many at a time: enough to compress, but few for each of many threads. */
#define PAGE_TURNS 4096

/* In `block_turns`: the block does not end in a branch. Where such blocks end depends on chance. */
#define NO_BRANCH 1

void paths_init(struct paths *paths)
{
	*paths = (struct paths){ .sites = TABLE(struct branch_site, key),
				 .threads = THREAD_TABLE(size_t),
				 .spill = { .memory_limit = SPILL_MEMORY, .compress = true } };
}

static void drop_turns(struct paths *paths, struct thread_path *path)
{
	for (size_t i = path->pages.head; i < path->pages.count; i++)
		spill_drop(&paths->spill, path->pages.items[i]);
	vec_free(&path->pages);
	vec_free(&path->page);
	vec_free(&path->unstored);
	path->pages.head = path->page.head = 0;
}

void paths_free(struct paths *paths)
{
	vec_each(path, &paths->paths) {
		drop_turns(paths, *path);
		vec_free(&(*path)->fork.stack);
		free(*path);
	}
	vec_free(&paths->paths);
	vec_free(&paths->block_turns);
	table_free(&paths->sites);
	names_free(&paths->names);
	spill_free(&paths->spill);
}

void paths_begin_run(struct paths *paths, unsigned run)
{
	paths->run = run;
	paths->thread_count = 0;
	paths->has_stray_gap = false;
}

static void note_gap(const struct paths *paths, struct thread_path *path)
{
	path->has_gap = true;
	if (!paths->run)
		path->first_gap = MIN(path->first_gap, path->length);
	else if (!path->has_forked)
		path->fork.after_gap = true;
}

static struct thread_path *path_of(struct paths *paths, const struct track *track)
{
	size_t *number = thread_table_get(&paths->threads, track->tid, track->source);
	bool in_kernel = track->context & CONTEXT_LEVEL_KNOWN && track->context & CONTEXT_LEVEL;

	if (unlikely(!*number)) {
		*number = ++paths->thread_count;
		while (paths->paths.count < 2 * *number)
			vec_push(&paths->paths,
				 xmemdup(&(struct thread_path){ .tids = { NONE, NONE },
								.first_gap = UINT64_MAX },
					 sizeof(struct thread_path)));
		for (size_t i = 2 * *number - 2; i < 2 * *number; i++) {
			paths->paths.items[i]->tids[paths->run] = track->tid;
			if (paths->has_stray_gap)
				note_gap(paths, paths->paths.items[i]);
		}
	}
	return paths->paths.items[2 * *number - 2 + in_kernel];
}

/* The turn of the block's branch when it is not taken, or NO_BRANCH. */
static uint32_t find_turn(struct paths *paths, const struct catalog *catalog,
			  const struct block *block)
{
	if (block->kind == BLOCK_PLAIN)
		return NO_BRANCH;

	const struct symbol_record *symbol = &catalog->symbols.items[block->last.symbol];
	const struct line_record *line = &catalog->lines.items[block->last.line];
	autofree char *binary = image_name(&catalog->images.items[block->image]);
	struct branch_site_key key = { names_intern(&paths->names, basename(binary)),
				       names_intern(&paths->names, symbol->name),
				       block_last_offset(block) - symbol->offset };
	struct branch_site *site = table_get(&paths->sites, &key);

	if (!site->file) {
		site->file = names_intern(&paths->names, line->file);
		site->line = line->number;
		site->is_conditional = block->flags & BLOCK_CONDITIONAL;
	}
	return 2 * (uint32_t)(site - (struct branch_site *)paths->sites.entries + 1);
}

static inline uint32_t turn_of(struct paths *paths, const struct catalog *catalog, uint32_t step)
{
	uint32_t *turn = &paths->block_turns.items[step_block(step)];

	if (unlikely(!*turn))
		*turn = find_turn(paths, catalog, &catalog->blocks.items[step_block(step)]);
	return *turn == NO_BRANCH ? 0 : *turn | step_taken(step);
}

static void store_steps(struct paths *paths, struct thread_path *path,
			const struct catalog *catalog, const uint32_t *steps, size_t count)
{
	uint32_t *start = vec_reserve(&path->unstored, count), *to = start;
	struct spilled page;

	for (size_t i = 0; i < count; i++) {
		*to = turn_of(paths, catalog, steps[i]);
		to += *to != 0;
	}
	path->unstored.count += (size_t)(to - start);
	path->length += (size_t)(to - start);
	if (path->unstored.count < PAGE_TURNS)
		return;
	if (!paths->error)
		paths->error = spill_put(&paths->spill, (struct bytes){ 0 },
					 (struct bytes){ (const void *)path->unstored.items,
							 path->unstored.count * sizeof(*to) },
					 &page);
	if (!paths->error)
		vec_push(&path->pages, page);
	vec_free(&path->unstored);
}

/* The first run's next turn, or 0 at its end. */
static inline uint32_t next_turn(struct paths *paths, struct thread_path *path)
{
	if (likely(fifo_length(&path->page)))
		return path->page.items[path->page.head++];
	path->page.head = path->page.count = 0;
	if (fifo_length(&path->pages)) {
		struct spilled page = *fifo_front(&path->pages);
		size_t count = page.size / sizeof(uint32_t);

		fifo_pop(&path->pages);
		paths->error =
			error_first(paths->error, spill_take(&paths->spill, page,
							     vec_reserve(&path->page, count)));
		path->page.count = paths->error ? 0 : count;
	} else {
		vec_append(&path->page, path->unstored.items, path->unstored.count);
		vec_free(&path->unstored);
	}
	return path->page.count ? path->page.items[path->page.head++] : 0;
}

static void fork_path(struct paths *paths, struct thread_path *path, uint32_t first,
		      uint32_t second)
{
	path->has_forked = true;
	path->fork.turns[0] = first;
	path->fork.turns[1] = second;
	path->fork.after_gap |= path->first_gap <= path->fork.shared;
	drop_turns(paths, path);
}

struct path_fork *paths_steps(struct paths *paths, const struct catalog *catalog,
			      const struct track *track, const uint32_t *steps, size_t count,
			      size_t *at)
{
	struct thread_path *path = path_of(paths, track);

	(void)vec_at(&paths->block_turns, catalog->blocks.count);
	if (!paths->run)
		store_steps(paths, path, catalog, steps, count);
	if (!paths->run || path->has_forked)
		return NULL;
	for (size_t i = 0; i < count; i++) {
		uint32_t turn = turn_of(paths, catalog, steps[i]);
		uint32_t expected = turn ? next_turn(paths, path) : 0;

		if (unlikely(turn != expected)) {
			fork_path(paths, path, expected, turn);
			*at = i;
			return &path->fork;
		}
		path->fork.shared += turn != 0;
		path->fork.last = turn ?: path->fork.last;
	}
	return NULL;
}

void paths_gap(struct paths *paths, const struct track *track)
{
	const size_t *number = thread_table_get(&paths->threads, track->tid, track->source);

	if (*number)
		note_gap(paths, path_of(paths, track));
	else
		paths->has_stray_gap = true;
}

void paths_reset(struct paths *paths)
{
	paths->block_turns.count = 0;
}

static struct error *take_error(struct paths *paths)
{
	struct error *error = paths->error;

	paths->error = NULL;
	return error;
}

struct error *paths_end_stream(struct paths *paths)
{
	thread_table_free(&paths->threads);
	paths_reset(paths);
	return take_error(paths);
}

struct error *paths_finish(struct paths *paths)
{
	vec_each(path, &paths->paths) {
		uint32_t more = (*path)->has_forked ? 0 : next_turn(paths, *path);

		if (more)
			fork_path(paths, *path, more, 0);
	}
	return take_error(paths);
}
