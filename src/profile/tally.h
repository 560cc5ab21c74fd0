/* Turns counts of one stream's blocks into a profile's counts. flow.c does the counting. */
#pragma once

#include "profile/profile.h"
#include "stream/catalog.h"

struct tally {
	struct profile *profile;
	const struct catalog *catalog;
	VEC(struct profile_binary *) binaries; /* by image; NULL until something is counted in it */

	/* private */
	VEC(struct known_function) functions; /* by symbol */
};

void tally_free(struct tally *tally);
struct profile_binary *tally_binary(struct tally *tally, uint32_t image);

void tally_range(struct tally *tally, const struct block *first, const struct block *last,
		 uint64_t count);
void tally_branch(struct tally *tally, const struct block *from, const struct block *to,
		  uint64_t count);
void tally_block(struct tally *tally, const struct block *block, uint64_t untaken, uint64_t taken);

/* Instructions that ran in no known place. */
void tally_no_path(struct tally *tally, uint64_t instructions);
