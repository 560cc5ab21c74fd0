#include "demux/sources.h"

/* From a CPU, from a sink and trace ID, or from the draining CPU's source and a trace ID. */
struct link {
	struct link_key {
		uint32_t scope, id;
	} key;
	uint16_t source;
};

void sources_init(struct sources *sources, struct output *out)
{
	*sources = (struct sources){
		.out = out,
		.stranger = { .cpu = NONE, .queue = NONE },
		.by_cpu = TABLE(struct link, key),
		.by_sink = TABLE(struct link, key),
		.guesses = TABLE(struct link, key),
	};
}

void sources_free(struct sources *sources)
{
	vec_free(&sources->all);
	table_free(&sources->by_cpu);
	table_free(&sources->by_sink);
	table_free(&sources->guesses);
	error_free(sources->error);
}

static struct source *follow(struct sources *sources, const struct table *table, uint32_t scope,
			     uint8_t id)
{
	const struct link *link = table_find(table, &(struct link_key){ scope, id });

	return link ? &sources->all.items[link->source] : NULL;
}

static void set_link(struct table *table, uint32_t scope, uint8_t id, const struct source *source)
{
	struct link *link = table_get(table, &(struct link_key){ scope, id });

	link->source = source->record.id;
}

static void announce(struct sources *sources, const struct source *source)
{
	RECORD_WRITE(sources->out, FRAME_SOURCE, source, source->record);
}

struct source *sources_add(struct sources *sources, struct source_record record)
{
	if (sources->all.count == MAX_SOURCES) {
		if (!sources->error)
			sources->error = error_new("more than %d trace sources", MAX_SOURCES);
		return NULL;
	}
	record.id = (uint16_t)sources->all.count;
	vec_push(&sources->all, (struct source){ .record = record });

	struct source *source = vec_last(&sources->all);

	if (record.cpu != NONE)
		set_link(&sources->by_cpu, (uint32_t)record.cpu, 0, source);
	announce(sources, source);
	return source;
}

struct source *sources_find_cpu(struct sources *sources, int32_t cpu)
{
	return follow(sources, &sources->by_cpu, (uint32_t)cpu, 0);
}

struct source *sources_get_cpu(struct sources *sources, int32_t cpu)
{
	if (cpu == NONE)
		return sources->all.items;
	return sources_find_cpu(sources, cpu)
		       ?: sources_add(sources, (struct source_record){ .cpu = cpu, .queue = NONE });
}

void sources_set_queue(struct sources *sources, struct source *source, int32_t queue)
{
	if (source->record.queue == queue)
		return;
	source->record.queue = queue;
	announce(sources, source);
}

void sources_confirm(struct sources *sources, struct source *source, uint32_t sink, uint8_t id)
{
	source->confirmed = true;
	set_link(&sources->by_sink, sink, id, source);
	if (source->record.sink == sink && source->record.trace_id == id)
		return;
	source->record.sink = sink;
	source->record.trace_id = id;
	announce(sources, source);
}

static uint32_t sink_of(const struct source *drainer)
{
	return drainer ? drainer->record.sink : 0;
}

static uint32_t scope_of(const struct source *drainer)
{
	return drainer ? drainer->record.id : MAX_SOURCES;
}

struct source *sources_find_id(struct sources *sources, int32_t cpu, uint8_t id)
{
	struct source *drainer = sources_find_cpu(sources, cpu);

	/* Kernels that do not name sinks can still reuse an ID on another one. */
	if (drainer && drainer->confirmed && drainer->record.trace_id == id)
		return drainer;
	return follow(sources, &sources->by_sink, sink_of(drainer), id)
		       ?: follow(sources, &sources->guesses, scope_of(drainer), id);
}

/* The metadata's IDs follow from CPU numbers, and so repeat on a large machine. */
static struct source *likeliest(struct sources *sources, struct source *drainer, uint8_t id)
{
	struct source *best = NULL;

	if (drainer && drainer->record.trace_id == id)
		return drainer;
	vec_each(source, &sources->all) {
		uint32_t sink = source->record.sink;

		if (source->record.trace_id != id ||
		    (sink && sink_of(drainer) && sink != sink_of(drainer)))
			continue;
		if (!best || source->confirmed > best->confirmed)
			best = source;
	}
	return best;
}

struct source *sources_guess_id(struct sources *sources, int32_t cpu, uint8_t id)
{
	struct source *drainer = sources_find_cpu(sources, cpu);
	struct source_record stranger = sources->stranger;
	uint32_t scope = scope_of(drainer);

	stranger.trace_id = id;
	stranger.sink = sink_of(drainer);

	struct source *source = likeliest(sources, drainer, id) ?: sources_add(sources, stranger);

	if (source)
		set_link(&sources->guesses, scope, id, source);
	return source;
}
