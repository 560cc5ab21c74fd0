/* The trace units, and which of them a trace ID means. Each change is written to the stream. */
#pragma once

#include "base/table.h"
#include "stream/record.h"

struct source {
	struct source_record record;
	bool confirmed; /* its trace ID and sink are certain, and not just the metadata's */
	uint64_t bytes;
};

/* Pointers to sources last until the next one is added. */
struct sources {
	VEC(struct source) all;
	struct source_record stranger; /* the configuration of a trace ID that nothing describes */
	struct error *error;	       /* set once there are too many */

	/* private */
	struct output *out;
	struct table by_cpu, by_sink, guesses;
};

void sources_init(struct sources *sources, struct output *out);
void sources_free(struct sources *sources);

/* Gives the record its ID. NULL past the limit, as from all that may add a source. */
struct source *sources_add(struct sources *sources, struct source_record record);

/* NULL if the CPU has none. */
struct source *sources_find_cpu(struct sources *sources, int32_t cpu);

/* Adds a source if the CPU has none. An unknown CPU means the first source, if there is one. */
struct source *sources_get_cpu(struct sources *sources, int32_t cpu);

void sources_set_queue(struct sources *sources, struct source *source, int32_t queue);
void sources_confirm(struct sources *sources, struct source *source, uint32_t sink, uint8_t id);

/* Whose bytes these are, in a buffer that the CPU drained; NULL until confirmed or guessed. */
struct source *sources_find_id(struct sources *sources, int32_t cpu, uint8_t id);

/* The same by the metadata, or else a new source. The answer stands until one is confirmed. */
struct source *sources_guess_id(struct sources *sources, int32_t cpu, uint8_t id);

static inline bool sources_any_confirmed(const struct sources *sources)
{
	return sources->by_sink.count;
}
