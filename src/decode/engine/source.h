/* A source's decoder, and with --engine=verify the second one that audits it. */
#pragma once

#include "decode/engine/decoder.h"

enum engine_choice {
	ENGINE_CACHED,
	ENGINE_OPENCSD,
	ENGINE_VERIFY
};

/* Zero it and set `record`; then open it once it has trace. */
struct source {
	struct source_record record;
	uint64_t bytes;
	struct decoder *decoder; /* NULL until it has trace */

	struct decoder *auditor;
	struct flow_buffer audit;
	struct error *difference; /* the first */
};

/* Makes the decoders, and warns if the source cannot be decoded. */
void source_open(struct source *source, enum engine_choice choice);
void source_free(struct source *source);

/* As engine_move(). */
void source_move(struct source *source, const struct worker_context *place);

/*
 * As decoder_take(). With no portion, it ends a chunk that the stream left open. An audit reads the
 * flow back through `queue`, which must be the one that has seen all the buffer's paths defined.
 */
void source_take(struct source *source, const struct portion *portion, struct path_queue *queue);
