/* A profile as a stream, which stream/counts.h describes. */
#pragma once

#include "profile/tally.h"

/* Takes every frame of a partial profile, once the tally's catalog has. */
struct error *partial_read(struct tally *tally, const struct frame *frame,
			   const struct record *record);

/* Writes a whole stream, with those binaries of a sorted profile. */
void partial_write(struct output *out, const binary_vec *binaries, const struct profile *profile,
		   enum status status);
