#include "demux/router.h"

/* A record is at most a round behind the bytes that need it. */
#define MAX_WAIT_ROUNDS 2

/* Recordings without rounds need other limits; a low one if IDs may never be announced at all. */
#define MAX_WAIT_RUNS (1u << 17)
#define MAX_WAIT_BYTES (1024 * MIB)
#define MAX_WAIT_BYTES_LEGACY (16 * MIB)

/* The records that tell such CPUs apart can come late too. One thread has no need of them. */
static bool has_shared_id(const struct router *router, const struct unrouted_run *unrouted)
{
	return router->sources->legacy_users[unrouted->id] > 1 && !unrouted->one_thread &&
	       !sources_any_confirmed(router->sources);
}

/* Returns false if the source is not known, and may not be guessed. */
static bool find_source(struct router *router, const struct unrouted_run *unrouted, bool guess,
			struct demux_source **source)
{
	if (unrouted->id == ID_OF_CPU) {
		*source = sources_get_cpu(router->sources, unrouted->cpu);
		return true;
	}
	if (has_shared_id(router, unrouted) && unrouted->run.flags & RUN_FIRST) {
		if (guess)
			*source = sources_resolve_shared_id(router->sources, unrouted->cpu,
							    unrouted->id, unrouted->run.before);
		return guess;
	}
	*source = sources_find_id(router->sources, unrouted->cpu, unrouted->id);
	if (*source || !(guess || router->ids_final))
		return *source;
	*source = sources_guess_id(router->sources, unrouted->cpu, unrouted->id);

	/* A kernel that announces IDs would have announced one by now. */
	if (!sources_any_confirmed(router->sources))
		router->ids_final = true;
	return true;
}

static void deliver(struct router *router, const struct unrouted_run *unrouted,
		    struct demux_source *source, struct bytes bytes)
{
	struct run run = unrouted->run;

	if (!source)
		return;
	if (!unrouted->one_thread && source->record.cpu != unrouted->cpu)
		run.pid = run.tid = NONE;
	run.source = source->record.id;
	source->bytes += bytes.size;
	run_writer_add(router->writer, run, bytes);
}

static bool is_overdue(const struct router *router, const struct waiting_run *waiting)
{
	bool legacy = !router->expects_ids && !sources_any_confirmed(router->sources);

	return router->finishing || router->round - waiting->round >= MAX_WAIT_ROUNDS ||
	       fifo_length(&router->waiting) > MAX_WAIT_RUNS ||
	       router->waiting_bytes > (legacy ? MAX_WAIT_BYTES_LEGACY : MAX_WAIT_BYTES);
}

void router_retry(struct router *router)
{
	struct waiting_run *next;
	struct demux_source *source;

	while ((next = fifo_front(&router->waiting)) &&
	       find_source(router, &next->run, is_overdue(router, next), &source)) {
		autofree uint8_t *data = xrealloc(NULL, next->bytes.size + 1, 1);
		struct error *error = spill_take(router->spill, next->bytes, data);

		if (!error)
			deliver(router, &next->run, source,
				(struct bytes){ data, next->bytes.size });
		router->error = error_first(router->error, error);
		router->waiting_bytes -= next->bytes.size;
		fifo_pop(&router->waiting);
	}
}

void router_send(struct router *router, const struct unrouted_run *unrouted, struct bytes bytes)
{
	struct demux_source *source;

	if (!fifo_length(&router->waiting) && find_source(router, unrouted, false, &source)) {
		deliver(router, unrouted, source, bytes);
		return;
	}

	struct waiting_run waiting = { .run = *unrouted, .round = router->round };

	if (!router->error)
		router->error =
			spill_put(router->spill, (struct bytes){ 0 }, bytes, &waiting.bytes);
	if (router->error)
		return;
	vec_push(&router->waiting, waiting);
	router->waiting_bytes += bytes.size;
	router_retry(router);
}

uint64_t router_end_round(struct router *router)
{
	uint64_t time = UINT64_MAX;

	router->round++;
	router_retry(router);
	for (size_t i = router->waiting.head; i < router->waiting.count; i++)
		time = MIN(time, router->waiting.items[i].run.run.before - 1);
	return time;
}

void router_finish(struct router *router)
{
	router->finishing = true;
	router_retry(router);
	vec_free(&router->waiting);
}
