#include "demux/router.h"

/* A record is at most a round behind the bytes that need it. */
#define PATIENCE_ROUNDS 2

/* Recordings without rounds need other limits; a low one if IDs may never be announced at all. */
#define PATIENCE_RUNS (STASH_MAX_ITEMS / 8)
#define PATIENCE_BYTES (1024 * MIB)
#define PATIENCE_BYTES_LEGACY (16 * MIB)

/* Returns false if the source is not known, and may not be guessed. */
static bool find_source(struct router *router, const struct parcel *parcel, bool guess,
			struct source **source)
{
	if (parcel->id == ID_OF_CPU) {
		*source = sources_get_cpu(router->sources, parcel->cpu);
		return true;
	}
	*source = sources_find_id(router->sources, parcel->cpu, parcel->id);
	if (*source || !(guess || router->impatient))
		return *source;
	*source = sources_guess_id(router->sources, parcel->cpu, parcel->id);

	/* A kernel that announces IDs would have announced one by now. */
	if (!sources_any_confirmed(router->sources))
		router->impatient = true;
	return true;
}

static void deliver(struct router *router, const struct parcel *parcel, struct source *source,
		    struct bytes bytes)
{
	struct run run = parcel->run;

	if (!source)
		return;
	if (!parcel->one_thread && source->record.cpu != parcel->cpu)
		run.pid = run.tid = NONE;
	run.source = source->record.id;
	source->bytes += bytes.size;
	writer_run(router->writer, run, bytes);
}

static bool is_overdue(const struct router *router, const struct waiting_parcel *waiting)
{
	bool legacy = !router->expects_ids && !sources_any_confirmed(router->sources);

	return router->round - waiting->round >= PATIENCE_ROUNDS ||
	       fifo_length(&router->waiting) > PATIENCE_RUNS ||
	       router->waiting_bytes > (legacy ? PATIENCE_BYTES_LEGACY : PATIENCE_BYTES);
}

void router_retry(struct router *router)
{
	struct waiting_parcel *next;
	struct source *source;

	while ((next = fifo_front(&router->waiting)) &&
	       find_source(router, &next->parcel, is_overdue(router, next), &source)) {
		struct bytes bytes = { stash_get(router->stash, &next->bytes), next->bytes.size };

		deliver(router, &next->parcel, source, bytes);
		router->waiting_bytes -= bytes.size;
		stash_drop(router->stash, &next->bytes);
		fifo_pop(&router->waiting);
	}
}

void router_send(struct router *router, const struct parcel *parcel, struct bytes bytes)
{
	struct source *source;

	if (!fifo_length(&router->waiting) && find_source(router, parcel, false, &source)) {
		deliver(router, parcel, source, bytes);
		return;
	}
	vec_push(
		&router->waiting,
		(struct waiting_parcel){ *parcel, stash_put(router->stash, bytes), router->round });
	router->waiting_bytes += bytes.size;
	router_retry(router);
}

bool router_end_round(struct router *router)
{
	router->round++;
	router_retry(router);
	return !fifo_length(&router->waiting);
}

void router_finish(struct router *router)
{
	router->impatient = true;
	router_retry(router);
	vec_free(&router->waiting);
}
