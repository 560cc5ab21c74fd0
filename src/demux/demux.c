#include "demux/demux.h"

#define MAX_SOURCES_NAMED 8
#define SPILL_MEMORY (32 * MIB)

void demux_init(struct demux *demux, struct output *out)
{
	*demux = (struct demux){
		.writer = { .out = out },
		.spill = { .memory_limit = SPILL_MEMORY },
		.router = { .writer = &demux->writer,
			    .sources = &demux->sources,
			    .spill = &demux->spill },
	};
	sources_init(&demux->sources, out);
}

struct error *demux_flush(struct demux *demux)
{
	run_writer_flush(&demux->writer);
	if (demux->sources.overflowed)
		return error_new("more than %d trace sources", MAX_SOURCES);
	if (demux->router.error)
		return error_new("%s", demux->router.error->message);
	return demux->writer.out->error ? error_status(STATUS_FAILED) : NULL;
}

static char *describe_shared_id(const struct source_table *sources,
				const struct demux_source *shared)
{
	int32_t cpus[2] = { 0 };
	size_t count = 0;

	vec_each(source, &sources->all)
		if (source->record.trace_id == shared->record.trace_id && count < ARRAY_SIZE(cpus))
			cpus[count++] = source->record.cpu;
	return xasprintf(
		"this kernel gives CPU %d and CPU %d the same trace ID, %#x, and %" PRIu64
		" bytes may be from either, so they cannot be decoded; record with -C, on at most "
		"64 adjacent CPUs",
		cpus[0], cpus[1], shared->record.trace_id, shared->bytes);
}

/* What the user should know of a source, for the caller to free; or NULL. */
static char *describe_fault(const struct source_table *sources, const struct demux_source *source)
{
	const struct source_record *record = &source->record;
	uint8_t id = record->trace_id;
	unsigned users = sources_any_confirmed(sources) ? 0 : sources->legacy_users[id];

	if (source->cpu_guessed)
		return xasprintf(
			"this kernel gives several CPUs the trace ID %#x; their trace is all shown as CPU %d's",
			id, record->cpu);
	if (users && source->started && !source->bytes &&
	    (id == ID_PADDING || id >= ID_FIRST_RESERVED))
		return xasprintf(
			"this kernel gives CPU %d the reserved trace ID %#x, and none of its trace was found",
			record->cpu, id);
	if (record->protocol != PROTOCOL_UNKNOWN || !source->bytes)
		return NULL;
	if (record->cpu != NONE)
		return xasprintf("CPU %d has no metadata; its %" PRIu64 " bytes cannot be decoded",
				 record->cpu, source->bytes);
	if (users > 1)
		return describe_shared_id(sources, source);
	return xasprintf("trace ID %#x has no metadata; its %" PRIu64 " bytes cannot be decoded",
			 id, source->bytes);
}

static void report_sources(const struct source_table *sources, const char *name)
{
	size_t count = 0;

	vec_each(source, &sources->all) {
		autofree char *fault = describe_fault(sources, source);

		if (fault && ++count <= MAX_SOURCES_NAMED)
			warn_user("%s: %s", name, fault);
	}
	if (count > MAX_SOURCES_NAMED)
		warn_user("%s: %zu more sources are like those", name, count - MAX_SOURCES_NAMED);
}

static void report_losses(const struct demux *demux, const char *name)
{
	const uint64_t *losses = demux->losses;
	const struct {
		uint64_t count;
		const char *unit, *fate;
	} lines[] = {
		{ demux->truncations, "gap",
		  "where a trace buffer was truncated or wrapped; record with a larger one, or with filters" },
		{ demux->missing_bytes, "byte", "of trace missing from the recording" },
		{ losses[LOSS_RECORDS], "record",
		  "lost while recording; give perf record a larger -m" },
		{ losses[LOSS_RESERVED_ID], "byte", "dropped for a reserved trace ID" },
		{ losses[LOSS_NO_ID], "byte", "dropped for want of a trace ID or a whole frame" },
		{ losses[LOSS_NO_AUX], "byte",
		  "with no AUX record, taken to be in their queue's format" },
		{ losses[LOSS_NO_FORMAT], "byte",
		  "dropped: no AUX record says what format they are in" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
		if (lines[i].count)
			warn_user("%s: %" PRIu64 " %s%s %s", name, lines[i].count, lines[i].unit,
				  lines[i].count == 1 ? "" : "s", lines[i].fate);
	report_sources(&demux->sources, name);
}

static void write_losses(struct demux *demux)
{
	for (size_t kind = 0; kind < LOSS_KIND_COUNT; kind++)
		if (demux->losses[kind])
			RECORD_WRITE(demux->writer.out, FRAME_LOSS, loss,
				     { (uint8_t)kind, demux->losses[kind] });
}

enum status demux_finish(struct demux *demux, const char *name, struct error *error)
{
	router_finish(&demux->router);
	error = error_first(error, demux_flush(demux));
	if (demux->writer.started && !demux->writer.out->error) {
		write_losses(demux);
		/* After Ctrl-C, bytes are missing only because they were not read. */
		if (!error || error->status != STATUS_INTERRUPTED)
			report_losses(demux, name);
	}

	enum status status = error_report(error_within(error, "%s", name));

	run_writer_finish(&demux->writer, status);
	sources_free(&demux->sources);
	error_free(demux->router.error);
	spill_free(&demux->spill);
	deframed_free(&demux->deframed);
	return status;
}
