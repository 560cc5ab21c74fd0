/* Copies an undecoded stream, and embeds the files of each map ahead of it. */
#pragma once

#include "image/image_cache.h"

/* For one stream. */
struct packer;

/* Borrows `out` and the options. Fails, giving NULL, as image_cache_new() does. */
struct error *packer_new(struct packer **packer, struct output *out,
			 const struct finding_options *options);

/* Takes each frame in turn. Fails if the stream is malformed, or the files pass a limit. */
struct error *packer_take(struct packer *packer, const struct frame *frame,
			  const struct record *record);

/* Tells the user what could not be packed, and frees the packer. Takes NULL. */
void packer_finish(struct packer *packer);
