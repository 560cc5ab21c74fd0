/* The input loop that every stage after cs-demux shares. */
#pragma once

#include "base/input.h"
#include "stream/record.h"

struct stream_handler {
	uint32_t needs;	  /* stages that the input must have been through */
	uint32_t refuses; /* stages that it must not; STAGE_PROFILE is refused unless `takes_counts`
			   */
	uint32_t adds;	  /* to the output's header */
	bool rearranges;  /* reorders or cuts, so that unknown positional frames are dropped */
	bool takes_counts;

	/*
	 * An input may hold several streams, each with its own IDs. For each, begin() is called,
	 * then frame() for every frame before the closing one, unknown ones too, and then always
	 * end(), with the worst status so far. `record` is the frame, parsed if it holds one. end()
	 * writes what is still held, frees the stream's state, and may fail with a status of its
	 * own.
	 */
	struct error *(*begin)(void *self, uint32_t stages);
	struct error *(*frame)(void *self, const struct frame *frame, const struct record *record);
	struct error *(*end)(void *self, enum status status);
};

/*
 * Reads every stream in the input, reports errors, and returns the worst status. With a `relay`, it
 * writes there each stream's header and closing frame, even for input that is not a stream.
 */
enum status stream_read(struct input *in, const struct stream_handler *handler, void *self,
			struct output *relay);

/* An error that names the first stage of `needs` that is not among `stages`; NULL if none. */
struct error *stream_require(uint32_t stages, uint32_t needs);

/* A stream that holds only a status, for a stage that failed before it had any input. */
void stream_write_failure(struct output *out, enum status status);
