/* Copies a decoded stream, and names each block that it defines. */
#pragma once

#include "stream/record.h"

/* For one stream. */
struct symbolizer;

struct symbolizer *symbolizer_new(struct output *out, uint32_t stages, bool with_lines);
void symbolizer_free(struct symbolizer *symbolizer);

struct error *symbolizer_take(struct symbolizer *symbolizer, const struct frame *frame,
			      const struct record *record);
