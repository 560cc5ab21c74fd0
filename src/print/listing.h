/* Lists a decoded stream's samples, a line each. */
#pragma once

#include "print/style.h"

struct listing;

/* Fails if the columns that the user named need a stage that the stream has not been through. */
struct error *listing_new(struct listing **listing, const struct listing_options *options,
			  uint32_t stages, struct output *out);
struct error *listing_add(struct listing *listing, const struct frame *frame,
			  const struct record *record);

/* Writes the last lines, and frees the listing. Takes NULL. */
void listing_finish(struct listing *listing);
