/* A trace buffer as a debugger or probe saved it, with no records around it. */
#pragma once

#include "base/input.h"
#include "demux/chunk.h"
#include "demux/tpiu.h"

enum framing {
	FRAMING_MEMORY, /* aligned frames, from an ETB, ETF or ETR */
	FRAMING_TPIU,
	FRAMING_DSTREAM, /* a TPIU's bytes, in the blocks of Arm's probe */
	FRAMING_NONE,	 /* the first source's bytes */
	FRAMING_FRAMES,	 /* from memory or a TPIU, as the bytes show */
};

struct capture {
	struct demux *demux;
	enum framing framing;
	struct chunk chunk;
	struct tpiu tpiu;
	byte_vec frames;
};

/* The stream must have been started, and have its sources. */
void capture_open(struct capture *capture, struct demux *demux, enum framing framing);

/* A buffer may be saved as several files, which are read in turn. */
struct error *capture_read(struct capture *capture, struct input *in);
void capture_close(struct capture *capture);

struct raw_options {
	enum framing framing;
	struct source_record unit;
	byte_vec ids; /* the trace IDs that have such a unit; with none, all have */
};

/* A whole stream from one bare buffer. */
struct error *capture_read_raw(struct demux *demux, struct input *in,
			       const struct raw_options *options);
