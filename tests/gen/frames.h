/* The CoreSight formatter (Arm IHI 0029), which interleaves sources in 16-byte frames. */
#pragma once

#include "util.h"

enum {
	FRAME_BYTES = 16
};

struct formatter {
	uint8_t frame[FRAME_BYTES];
	unsigned used;
	bool has_id;
	uint8_t id;
};

void frames_put(struct formatter *formatter, struct bytes *out, uint8_t id,
		const struct bytes *trace);
/* Pads the open frame with the null ID. The next frame names its source again. */
void frames_flush(struct formatter *formatter, struct bytes *out);
/* Four FSYNCs, which the Linux drivers write where trace was lost. */
void frames_barrier(struct formatter *formatter, struct bytes *out);
/* Whole frames as a trace port sends them, among FSYNCs and optionally HSYNCs. */
void frames_to_tpiu(struct bytes *out, const struct bytes *frames, bool hsyncs);
/* The same as a DSTREAM probe stores them: blocks of 504 bytes, each with an 8-byte footer. */
void frames_to_dstream(struct bytes *out, const struct bytes *frames);
