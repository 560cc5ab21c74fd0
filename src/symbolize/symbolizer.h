/* Copies a decoded stream, and names each block that it defines. */
#pragma once

#include "stream/record.h"

/* For one stream, whose header has these stages. It borrows `out`. */
struct symbolizer *symbolizer_new(struct output *out, uint32_t stages, bool with_lines);
void symbolizer_free(struct symbolizer *symbolizer);

/* Takes each frame in turn. Fails only if the stream is malformed. */
struct error *symbolizer_take(struct symbolizer *symbolizer, const struct frame *frame,
			      const struct record *record);
