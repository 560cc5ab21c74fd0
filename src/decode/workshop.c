#include "decode/workshop.h"

void workshop_init(struct workshop *shop, struct library *library, struct output *out,
		   unsigned threads)
{
	history_init(&shop->history, library, out);
	memory_init(&shop->memory, &shop->history, library);
	dictionary_init(&shop->dictionary, &shop->memory);
	pool_init(&shop->pool, threads);
	shop->caches = xcalloc(threads, sizeof(*shop->caches));
	flow_writer_init(&shop->writer, out);
}

void workshop_free(struct workshop *shop)
{
	pool_free(&shop->pool);
	for (unsigned i = 0; i < shop->pool.size; i++)
		address_cache_free(&shop->caches[i]);
	free(shop->caches);
	vec_each(source, &shop->sources) {
		if (*source)
			source_free(*source);
		free(*source);
	}
	vec_free(&shop->sources);
	losses_free(&shop->losses);
	flow_writer_free(&shop->writer);
	dictionary_free(&shop->dictionary);
	memory_free(&shop->memory);
	history_free(&shop->history);
}

struct source *workshop_source(struct workshop *shop, uint16_t id)
{
	struct source **source = vec_at(&shop->sources, id);

	if (!*source) {
		*source = xcalloc(1, sizeof(**source));
		(*source)->record = (struct source_record){ .id = id, .cpu = NONE, .queue = NONE };
	}
	return *source;
}

struct workplace workshop_place(struct workshop *shop, unsigned worker, struct trail *trail,
				struct moment moment)
{
	struct address_cache *cache = &shop->caches[worker];

	if (!cache->entries)
		address_cache_init(cache);
	return (struct workplace){ &shop->dictionary, cache, trail, moment };
}

void workshop_forget_addresses(struct workshop *shop)
{
	for (unsigned i = 0; i < shop->pool.size; i++)
		if (shop->caches[i].entries)
			address_cache_forget(&shop->caches[i]);
}

void workshop_tidy(struct workshop *shop, uint64_t time)
{
	if (!memory_apply_pokes(&shop->memory, time) &&
	    !dictionary_exceeds(&shop->dictionary, shop->max_blocks))
		return;
	dictionary_reset(&shop->dictionary, &shop->writer);
	workshop_forget_addresses(shop);
}

void workshop_write(struct workshop *shop, uint16_t source, uint64_t time,
		    const struct trail *trail, struct trail_length from, struct trail_length to)
{
	size_t step = from.steps;

	if (from.steps != to.steps)
		shop->losses.any_decoded = true;
	else if (from.marks == to.marks)
		return;
	if (time > shop->time) {
		step = from.marks == to.marks ? to.steps : trail->marks.items[from.marks].step;
		shop->time = time;
		flow_write_steps_at(&shop->writer, source, time, trail->steps.items + from.steps,
				    step - from.steps);
	}
	for (size_t i = from.marks; i < to.marks; i++) {
		const struct placed_mark *placed = &trail->marks.items[i];

		if (step < placed->step)
			flow_write_steps(&shop->writer, source, trail->steps.items + step,
					 placed->step - step);
		step = placed->step;
		flow_write_mark(&shop->writer, placed->mark);
		losses_add(&shop->losses, &shop->dictionary, &placed->mark);
	}
	if (step < to.steps)
		flow_write_steps(&shop->writer, source, trail->steps.items + step, to.steps - step);
}
