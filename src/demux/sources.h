/* The trace units, and which of them a trace ID means. Each change is written to the stream. */
#pragma once

#include "base/table.h"
#include "etm/formatter.h"
#include "stream/record.h"

struct demux_source {
	struct source_record record;
	bool confirmed;	  /* its trace ID and sink are certain, and not just the metadata's */
	bool started;	  /* an ITRACE_START or AUX record came from its CPU */
	bool cpu_guessed; /* it was given trace that may be from another CPU with its ID */
	uint64_t bytes;

	/* private: the times of ITRACE_START records, or 0 */
	uint64_t running_since;	  /* the last, unless this CPU has drained its sink since */
	uint64_t undrained_since; /* the first whose trace it left for another CPU to drain */
};

/* Pointers to sources last until the next one is added. */
struct source_table {
	VEC(struct demux_source) all;
	/* The configuration of a trace ID that nothing describes. */
	struct source_record undescribed;
	bool overflowed; /* one more than MAX_SOURCES was asked for */

	uint16_t legacy_users[ID_COUNT]; /* how many CPUs have each ID in perf's metadata */

	/* private */
	struct output *out;
	struct table by_cpu, by_sink, guesses;
};

void sources_init(struct source_table *sources, struct output *out);
void sources_free(struct source_table *sources);

/* Gives the record its ID. NULL past the limit, as from all that may add a source. */
struct demux_source *sources_add(struct source_table *sources, struct source_record record);

/* NULL if the CPU has none. */
struct demux_source *sources_find_cpu(struct source_table *sources, int32_t cpu);

/* Adds a source if the CPU has none. An unknown CPU means the first source, if there is one. */
struct demux_source *sources_get_cpu(struct source_table *sources, int32_t cpu);

/* These two record what an AUXTRACE and a HW_ID record say. */
void sources_set_queue(struct source_table *sources, struct demux_source *source, int32_t queue);
void sources_confirm(struct source_table *sources, struct demux_source *source, uint32_t sink,
		     uint8_t id);

/* Whose bytes these are, in a buffer that the CPU drained; NULL until confirmed or guessed. */
struct demux_source *sources_find_id(struct source_table *sources, int32_t cpu, uint8_t id);

/* The same by the metadata, or else a new source. The answer stands until one is confirmed. */
struct demux_source *sources_guess_id(struct source_table *sources, int32_t cpu, uint8_t id);

/*
 * Kernels that announce no IDs give a CPU the ID 0x10 + 2 * CPU, in seven bits. So CPUs from 48 on
 * have reserved IDs, CPU 56 has the padding's, and CPUs that are 64 apart share one. Call this once
 * the metadata's sources are added.
 */
void sources_count_legacy_ids(struct source_table *sources);

/*
 * Tell of each ITRACE_START record, and each AUX record that is not empty, in their ring's order.
 */
void sources_note_start(struct source_table *sources, int32_t cpu, uint64_t time);
void sources_note_drain(struct source_table *sources, int32_t cpu);

/*
 * For an ID that CPUs share, in a buffer that the CPU drained at that time: the only one of them
 * that can have written to it, or else a source with no metadata. sources_find_id() then gives the
 * same for the rest of that buffer.
 */
struct demux_source *sources_resolve_shared_id(struct source_table *sources, int32_t cpu,
					       uint8_t id, uint64_t time);

static inline bool sources_any_confirmed(const struct source_table *sources)
{
	return sources->by_sink.count;
}
