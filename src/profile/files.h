/* Adds to a profile what only a binary's files know: its segments, and all the code that it has. */
#pragma once

#include "image/debug_info.h"
#include "profile/profile.h"
#include "stream/catalog.h"

/* A file that cannot be read adds nothing. */
void read_segments(struct profile_binary *binary, const struct image_record *image,
		   const struct debug_info *info);

/* The rows of its line table, their conditional branches, and its functions, inlined ones too. */
void read_source(struct profile *profile, struct profile_binary *binary,
		 const struct catalog *catalog, struct debug_info *info);
