/* What every kind of input feeds: chunks of trace go in (chunk.h), and a stream comes out. */
#pragma once

#include "demux/router.h"
#include "etm/formatter.h"

/* It points into itself, so it must not move. */
struct demux {
	struct run_writer writer;
	struct source_table sources;
	struct spill spill; /* for trace that waits for the records that place it */
	struct router router;
	struct deframed deframed;
	uint64_t chunk_count;

	/*
	 * With no timestamps, only the order of a sink's bytes says on which CPU a thread ran
	 * first.
	 */
	bool keeps_sink_order;

	/* For the summary. */
	uint64_t losses[LOSS_KIND_COUNT];
	uint64_t truncations, missing_bytes;
};

void demux_init(struct demux *demux, struct output *out);

/*
 * Call it before waiting for input. It writes the runs that were gathered, and fails if a limit was
 * passed or a write has failed, which should end the reading.
 */
struct error *demux_flush(struct demux *demux);

/*
 * Writes what is still held, reports the losses and the error that ended the reading, if any,
 * closes the stream and frees everything. `name` is the input's.
 */
enum status demux_finish(struct demux *demux, const char *name, struct error *error);
