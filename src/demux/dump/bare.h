/* A trace buffer as a debugger or probe saved it, with no records around it. */
#pragma once

#include "base/input.h"
#include "demux/chunk.h"
#include "demux/dump/framing.h"

/* All private. */
struct dump_reader {
	struct demux *demux;
	enum framing framing;
	struct chunk chunk;
	struct tpiu tpiu;
	byte_vec frames;
	uint64_t size, held_ones;
};

/* The stream must have been started, and have its sources. Close the dump after a failure too. */
void dump_reader_open(struct dump_reader *reader, struct demux *demux, struct found_framing found);

/* A buffer may be saved as several files, which are read in turn. */
struct error *dump_reader_read(struct dump_reader *reader, struct input *in);
void dump_reader_close(struct dump_reader *reader);

struct bare_options {
	enum framing framing; /* FRAMING_UNKNOWN to have it found */
	struct source_record unit;
	byte_vec ids; /* the trace IDs that have such a unit; with none, all have */
};

/* Starts the stream, and reads one dump into it. Fails if that holds no trace. */
struct error *bare_read(struct demux *demux, struct input *in, const struct bare_options *options);
