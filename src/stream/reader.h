/*
 * Reads the streams of one input, a frame at a time. The caller pulls; nothing here prints, exits
 * or keeps state outside the reader.
 *
 *	struct stream_reader reader = { .in = &in };
 *	do {
 *		TRY(stream_begin(&reader));
 *		do
 *			TRY(stream_next(&reader, &frame, &record));
 *		while (frame.type != FRAME_END);
 *	} while (stream_follows(&reader));
 */
#pragma once

#include "base/input.h"
#include "stream/record.h"

/* Set `in`, which the reader borrows, and leave the rest zero. There is nothing to free. */
struct stream_reader {
	struct input *in;
	struct stream_header header; /* of the current stream */

	/* private */
	size_t frame_length;  /* of the frame last returned, which is still in the input's window */
	bool between_streams; /* the input is at a stream's start, or at its own end */
	bool lost_place;      /* it is at a frame that is cut or damaged */
	bool owes_schedule;   /* a PATHS frame has come since the last SCHEDULE */
};

/*
 * Reads a stream's header. A stream that holds only a failure is of no kind: it is read whole, and
 * gives an error with its status and no message.
 */
struct error *stream_begin(struct stream_reader *reader);

/*
 * The next frame, and its record if it holds one; both are valid until the next call. Unknown
 * frames that are not required are returned too. The last is FRAME_END, whose status is a valid
 * enum status. An error ends the stream too.
 */
struct error *stream_next(struct stream_reader *reader, struct frame *frame, struct record *record);

/* Adds the place of the last frame to an error that its contents caused. Passes NULL through. */
struct error *stream_locate(const struct stream_reader *reader, struct error *error);

/* The same for an earlier frame, at `position`. No stream follows, as if reading ended there. */
struct error *stream_refuse(struct stream_reader *reader, uint64_t position, struct error *error);

/*
 * Whether stream_begin() has another stream, or an error of the input, to give. After a cut or
 * damaged frame, this looks for the next header that has a checksum.
 */
bool stream_follows(struct stream_reader *reader);

/* An error that names the first stage of `needs` that is not among `stages`; NULL if none. */
struct error *stream_require(uint32_t stages, uint32_t needs);

/* What a stage asks of its input, and does with it. stage_read() pulls the frames and calls it. */
struct stream_handler {
	uint32_t needs;	   /* stages that the input must have been through */
	uint32_t refuses;  /* stages that it must not */
	uint32_t adds;	   /* to the output's header */
	bool rearranges;   /* reorders or cuts, so that unknown positional frames are dropped */
	bool takes_counts; /* a partial profile is not refused */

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

/* An error that says which stage is missing or out of place, if the handler cannot take these. */
struct error *stream_check_stages(const struct stream_handler *handler, uint32_t stages);
