/*
 * Decodes one source's bytes from a sync on, and feeds its flow builder.
 *
 * ETMv4 and ETE packets go to an analyzer. The cached engine parses them itself, takes its walks
 * from the block cache, and skips the analyzer for the common packets (fast_path.c). The OpenCSD
 * engine has the library parse every packet and walk every block anew. ETMv3 and PTM always go
 * through OpenCSD's own decoder.
 */
#pragma once

#include "decode/engine/flow_builder.h"
#include "decode/engine/trace_window.h"
#include "etm/analyzer.h"
#include "etm/opencsd.h"

struct engine {
	struct flow_builder builder;
	struct trace_window window; /* the owner fills it, and may drop what is before `position` */
	uint32_t position;	    /* the index of the next packet */
	struct engine_bytes {
		uint64_t all, slow; /* decoded, and of those by the OpenCSD engine */
	} bytes;
	struct etm4_grammar grammar;

	/* private, and shared with the fast path */
	struct etm4_parser parser;
	struct analyzer analyzer;
	uint32_t atoms; /* those left of the last packet, as in etm4_atoms */
	bool is_cached;
	struct opencsd *opencsd; /* a parser or a decoder; NULL in the cached engine */
	struct walker *walker;
	uint32_t code_view; /* the view whose code a decoder may have cached */
};

/*
 * The engine must not move, and the source must outlive it. It fails if the source cannot be
 * decoded; the builder can still be used then, and the engine must be freed either way.
 */
struct error *engine_init(struct engine *engine, const struct source_record *source,
			  bool may_cache);
void engine_free(struct engine *engine);

/* Call it before the first trace, and whenever the context or the IDs of blocks have changed. */
void engine_move(struct engine *engine, const struct worker_context *place);

/* Forgets all trace. A sync is at the index. */
void engine_start(struct engine *engine, uint32_t index);

/*
 * Decodes the whole packets before `ends->next`, which the fast path may advance. Returns false if
 * it lost sync: the next one must be sought from `position`, and the engine started there.
 */
bool engine_run(struct engine *engine, struct piece_ends *ends);

/* Whether each packet takes effect when it is read, so that engine_pause() may be called. */
bool engine_is_prompt(const struct engine *engine);

/* Trace is turned off here. */
void engine_pause(struct engine *engine);

/* The trace ends here. */
void engine_finish(struct engine *engine);

/* Whether the same bytes would give the same flow. Only prompt cached engines ever agree. */
bool engines_agree(const struct engine *a, const struct engine *b);

/* The rest are in fast_path.c, for engine.c. */

/* The untaken step of the block at an address; negated, or 0, where there is no code. */
int32_t engine_find_block(struct engine *engine, uint64_t address, enum isa isa);

/*
 * Takes the atoms that are left and the packets that follow, while they are common. It may take
 * none.
 */
void engine_fast_path(struct engine *engine, struct piece_ends *ends);
