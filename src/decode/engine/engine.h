/*
 * Decodes synchronised bytes with the cached engine while it will, and with OpenCSD otherwise. To
 * take over, OpenCSD first rereads the trace since the last clean sync; it hands back at the next.
 */
#pragma once

#include "decode/engine/cached.h"

struct engine {
	struct flow_builder builder;
	struct trace_window window;
	uint32_t position; /* the bytes before it have been decoded, but for part of a packet */
	struct engine_bytes {
		uint64_t all, slow; /* decoded, and by OpenCSD */
	} bytes;

	/* private */
	struct cached cached;
	struct opencsd *opencsd; /* opened when first needed */
	bool may_cache, is_caching;
	uint32_t searched; /* while OpenCSD decodes: no sync before this one is of use */

	/* A sync from which a new decoder catches up, once it has read up to `end`. */
	struct anchor {
		uint32_t start, end;
		struct flow_builder_state flow;
	} anchor, next_anchor;
	bool has_next_anchor;
};

/* The engine must not move, and the source must outlive it. */
void engine_init(struct engine *engine, const struct source_record *source, bool may_cache);
void engine_free(struct engine *engine);

/* Fails if OpenCSD cannot decode the source. It must succeed for some engine of each source. */
struct error *engine_check(struct engine *engine);

/* To be called whenever the workplace is another, or has changed. */
void engine_move(struct engine *engine, const struct worker_context *place);

/* Forgets all trace. A sync is at the index. */
void engine_start(struct engine *engine, uint32_t index);

/* Decodes up to the next stop, which it may move on. */
void engine_run(struct engine *engine, struct piece_ends *ends);

/* Gives out what waits for trace that will not come. */
void engine_finish(struct engine *engine);

/* The tape is needed from this index on. */
uint32_t engine_oldest(const struct engine *engine);

/* Whether the same bytes would give the same flow. It cannot tell while OpenCSD decodes. */
bool engines_agree(const struct engine *a, const struct engine *b);
