/*
 * Decodes one source's pieces in turn: it finds syncs, runs an engine from each, and marks what
 * happens at the ends of chunks and shards. One thread uses a decoder at a time.
 */
#pragma once

#include "decode/engine/engine.h"

/* Consecutive pieces of a run. */
struct portion {
	const struct run *run;
	const uint8_t *bytes;	      /* the run's */
	uint32_t start, end;	      /* among them */
	struct piece_end *piece_ends; /* one for each piece */
	uint32_t piece_count;
	bool opens, closes; /* the run */
	bool pauses;	    /* at its end */
};

struct decoder {
	struct engine engine;

	/* private */
	enum {
		DECODER_IDLE,	 /* between chunks */
		DECODER_SEEKING, /* a sync */
		DECODER_RUNNING,
		DECODER_SKIPPING /* a chunk of a source that cannot be decoded */
	} phase;
	uint64_t chunk, next_offset;
	uint32_t copied; /* how much of the run has gone into the engine's window */
	bool usable, leading_in;
};

/*
 * Always makes a decoder. An error says why it will only mark the source's trace as lost. The
 * source must outlive it.
 */
struct error *decoder_open(struct decoder **opened, const struct source_record *source,
			   bool may_cache);

/* Takes NULL. */
void decoder_free(struct decoder *decoder);

/* Call engine_move() first, and again whenever the worker context changes. */
void decoder_take(struct decoder *decoder, const struct portion *portion);

/* Ends a chunk that the stream left open. */
void decoder_finish(struct decoder *decoder);

/*
 * For splitting a source's work. A spare decoder starts at a sync in the portion's run and reads up
 * to the portion's start; before a chunk's first portion it reads nothing.
 */
bool decoder_can_split(const struct decoder *decoder);
struct decoder *decoder_spare(const struct source_record *source);
void decoder_warm_up(struct decoder *spare, const struct portion *portion, uint32_t sync);

/*
 * Whether the spare has given the flow that `before` would have, which came all the way to the cut.
 * If so, it stands in for that one from now on. `at_cut` is a shallow copy of it once warmed up.
 */
bool decoder_take_over(struct decoder *spare, struct decoder *at_cut, const struct decoder *before);
