/* The formats of a profile. Each writer takes binaries that profile_sort() has sorted. */
#pragma once

#include "profile/profile.h"
#include "stream/catalog.h"

/* What the addresses of a format count from. */
enum address_base {
	BASE_FILE, /* they are offsets in the image */
	BASE_LOAD, /* the first PT_LOAD segment's address */
	BASE_TEXT, /* the page of the first executable segment's address */
	BASE_BOLT, /* as BASE_LOAD if the file is position-independent, and otherwise 0 */
};

/* A zeroed binary gives an empty profile. See profile_needs_segments(). */
void profile_write_autofdo(struct output *out, const struct profile_binary *binary,
			   enum address_base base, bool at_every_branch);
void profile_write_profgen(struct output *out, const struct profile_binary *binary);
void profile_write_bolt(struct output *out, const struct profile_binary *binary);

void profile_write_top(struct output *out, const binary_vec *binaries,
		       const struct profile *profile, bool json);
void profile_write_lcov(struct output *out, const binary_vec *binaries);

/* Writes a whole stream, which stream/counts.h describes. */
void partial_write(struct output *out, const binary_vec *binaries, const struct profile *profile,
		   enum status status);

/* Adds up such a stream. It takes every frame, after the catalog has. */
struct partial_reader {
	struct profile *profile;
	const struct catalog *catalog;
	unsigned kinds; /* a bit for each kind of counts seen */
};

struct error *partial_read(struct partial_reader *reader, const struct frame *frame);

/* After the last frame. Fails if the stream lacked the weight that the profile has. */
struct error *partial_finish(struct partial_reader *reader);
