/*
 * Gives what a stream defines the library's own IDs, which outlast resets and streams. Equal things
 * get one ID, so the tables grow with the code and the threads, and not with the trace.
 */
#pragma once

#include "flow/place.h"
#include "lib/cs-pipe.h"

/* An ID is an index into its table's entries, plus one. */
struct lookups {
	struct table threads, places, images, symbols, lines;

	/* private */
	struct names names;
	VEC(uint32_t) image_ids, line_ids; /* by the current stream's own IDs */
};

void lookups_init(struct lookups *lookups);
void lookups_free(struct lookups *lookups);

/* Call it whenever the catalog is a new one. */
void lookups_begin_stream(struct lookups *lookups);

uint32_t lookups_thread(struct lookups *lookups, const struct catalog *catalog, uint32_t task,
			int32_t tid);

/* The place, as far as the end of its block; 0 if it is nowhere. */
uint32_t lookups_place(struct lookups *lookups, const struct catalog *catalog, struct place place);

/* NULL if the table has no such ID. */
const void *lookups_entry(const struct table *table, uint32_t id);
