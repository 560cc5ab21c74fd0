/* The cs-decode stage: trace in, flow out. */
#pragma once

#include "decode/engine/source.h"
#include "stream/reader.h"

#define DECODE_DEFAULT_BLOCKS (512 * 1024)

struct decode_options {
	struct finding_options finding;
	enum engine_choice engine;
	unsigned threads;
	uint32_t max_blocks;
	bool strict, verbose;
};

struct decode_stage {
	struct decode_options options;
	struct output *out;
	struct decoding *decoding; /* private */
};

/*
 * Its `self` is a struct decode_stage, whose first two fields the caller sets. Each stream's end
 * warns of what was lost, and gives STATUS_INCOMPLETE if nothing decoded, or under `strict` for any
 * loss.
 */
extern const struct stream_handler decode_handler;
