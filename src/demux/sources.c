#include "demux/sources.h"

/*
 * An entry of the three tables. Its scope is a CPU, a sink, or the source of the "drainer": the CPU
 * that moved a sink's bytes to its AUX buffer.
 */
struct source_link {
	struct sink_trace_id {
		uint32_t scope, id;
	} key;
	uint16_t source;
};

void sources_init(struct source_table *sources, struct output *out)
{
	*sources = (struct source_table){
		.out = out,
		.undescribed = { .cpu = NONE, .queue = NONE },
		.by_cpu = TABLE(struct source_link, key),
		.by_sink = TABLE(struct source_link, key),
		.guesses = TABLE(struct source_link, key),
	};
}

void sources_free(struct source_table *sources)
{
	vec_free(&sources->all);
	table_free(&sources->by_cpu);
	table_free(&sources->by_sink);
	table_free(&sources->guesses);
}

static struct demux_source *follow(struct source_table *sources, const struct table *table,
				   uint32_t scope, uint8_t id)
{
	const struct source_link *link = table_find(table, &(struct sink_trace_id){ scope, id });

	return link ? &sources->all.items[link->source] : NULL;
}

static void set_link(struct table *table, uint32_t scope, uint8_t id,
		     const struct demux_source *source)
{
	struct source_link *link = table_get(table, &(struct sink_trace_id){ scope, id });

	link->source = source->record.id;
}

static void announce(struct source_table *sources, const struct demux_source *source)
{
	RECORD_WRITE(sources->out, FRAME_SOURCE, source, source->record);
}

struct demux_source *sources_add(struct source_table *sources, struct source_record record)
{
	sources->overflowed = sources->all.count == MAX_SOURCES;
	if (sources->overflowed)
		return NULL;
	record.id = (uint16_t)sources->all.count;
	vec_push(&sources->all, (struct demux_source){ .record = record });

	struct demux_source *source = vec_last(&sources->all);

	if (record.cpu != NONE)
		set_link(&sources->by_cpu, (uint32_t)record.cpu, 0, source);
	announce(sources, source);
	return source;
}

struct demux_source *sources_find_cpu(struct source_table *sources, int32_t cpu)
{
	return follow(sources, &sources->by_cpu, (uint32_t)cpu, 0);
}

struct demux_source *sources_get_cpu(struct source_table *sources, int32_t cpu)
{
	if (cpu == NONE)
		return sources->all.items;
	return sources_find_cpu(sources, cpu)
		       ?: sources_add(sources, (struct source_record){ .cpu = cpu, .queue = NONE });
}

void sources_set_queue(struct source_table *sources, struct demux_source *source, int32_t queue)
{
	if (source->record.queue == queue)
		return;
	source->record.queue = queue;
	announce(sources, source);
}

void sources_confirm(struct source_table *sources, struct demux_source *source, uint32_t sink,
		     uint8_t id)
{
	source->confirmed = true;
	set_link(&sources->by_sink, sink, id, source);
	if (source->record.sink == sink && source->record.trace_id == id)
		return;
	source->record.sink = sink;
	source->record.trace_id = id;
	announce(sources, source);
}

static uint32_t sink_of(const struct demux_source *drainer)
{
	return drainer ? drainer->record.sink : 0;
}

static uint32_t scope_of(const struct demux_source *drainer)
{
	return drainer ? drainer->record.id : MAX_SOURCES;
}

struct demux_source *sources_find_id(struct source_table *sources, int32_t cpu, uint8_t id)
{
	struct demux_source *drainer = sources_find_cpu(sources, cpu);

	/* Kernels that do not name sinks can still reuse an ID on another one. */
	if (drainer && drainer->confirmed && drainer->record.trace_id == id)
		return drainer;
	return follow(sources, &sources->by_sink, sink_of(drainer), id)
		       ?: follow(sources, &sources->guesses, scope_of(drainer), id);
}

/* The metadata's IDs follow from CPU numbers, and so repeat on a large machine. */
static struct demux_source *likeliest(struct source_table *sources, struct demux_source *drainer,
				      uint8_t id)
{
	struct demux_source *best = NULL;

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

struct demux_source *sources_guess_id(struct source_table *sources, int32_t cpu, uint8_t id)
{
	struct demux_source *drainer = sources_find_cpu(sources, cpu);
	struct source_record undescribed = sources->undescribed;
	uint32_t scope = scope_of(drainer);

	undescribed.trace_id = id;
	undescribed.sink = sink_of(drainer);

	struct demux_source *source =
		likeliest(sources, drainer, id) ?: sources_add(sources, undescribed);

	if (!source)
		return NULL;
	source->cpu_guessed |= !drainer && sources->legacy_users[id] > 1 && !source->confirmed;
	set_link(&sources->guesses, scope, id, source);
	return source;
}

void sources_count_legacy_ids(struct source_table *sources)
{
	vec_each(source, &sources->all)
		if (source->record.protocol != PROTOCOL_UNKNOWN)
			sources->legacy_users[source->record.trace_id]++;
}

void sources_note_start(struct source_table *sources, int32_t cpu, uint64_t time)
{
	struct demux_source *source = sources_find_cpu(sources, cpu);

	if (!source)
		return;
	source->started = true;
	source->undrained_since = source->undrained_since ?: source->running_since;
	source->running_since = MAX(time, 1);
}

void sources_note_drain(struct source_table *sources, int32_t cpu)
{
	struct demux_source *source = sources_find_cpu(sources, cpu);

	if (!source)
		return;
	source->started = true;
	source->running_since = 0;
}

/* Only a sink's last user drains it, so a CPU that always did so is in no other CPU's buffer. */
static bool may_have_left_trace(const struct demux_source *source, uint64_t time)
{
	uint64_t since = source->undrained_since ?: source->running_since;

	return since && since <= time;
}

struct demux_source *sources_resolve_shared_id(struct source_table *sources, int32_t cpu,
					       uint8_t id, uint64_t time)
{
	struct demux_source *writer = NULL, *undescribed = NULL;
	size_t writers = 0;

	vec_each(source, &sources->all) {
		if (source->record.trace_id != id)
			continue;
		if (source->record.cpu == NONE) {
			undescribed = source;
		} else if (source->record.cpu == cpu || may_have_left_trace(source, time)) {
			writer = source;
			writers++;
		}
	}

	struct source_record unknown = { .trace_id = id, .cpu = NONE, .queue = NONE };
	uint32_t scope = scope_of(sources_find_cpu(sources, cpu));

	if (writers != 1)
		writer = undescribed ?: sources_add(sources, unknown);
	if (writer)
		set_link(&sources->guesses, scope, id, writer);
	return writer;
}
