/* What every kind of input feeds: chunks of trace go in, and sources' runs come out. */
#pragma once

#include "demux/deframe.h"
#include "demux/router.h"

/* It points into itself, so it must not move. */
struct demux {
	struct writer writer;
	struct sources sources;
	struct stash stash;
	struct router router;
	struct lanes lanes;
	uint64_t chunk_count;

	/* For the summary. */
	uint64_t losses[LOSS_KIND_COUNT];
	uint64_t truncations, missing_bytes;
};

void demux_init(struct demux *demux, struct output *out);

/* A limit that was passed, or a failure to write; either should end the reading. */
struct error *demux_check(struct demux *demux);

/*
 * Writes what is still held, reports the losses and the error that ended the reading, if any,
 * closes the stream and frees everything. `name` is the input's.
 */
enum status demux_finish(struct demux *demux, const char *name, struct error *error);
