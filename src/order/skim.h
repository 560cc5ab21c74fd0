/*
 * Passes over the common ETMv4 packets at about a byte a cycle: atoms, addresses, short cycle
 * counts, and one-byte timestamps, of which it notes those that change the time.
 */
#pragma once

#include "etm/etm4.h"

struct tick {
	uint16_t at; /* the offset after the timestamp */
	uint8_t low_bits;
};

/* As `low_bits`: stop before every timestamp. */
#define SKIM_NO_TIME 0x80

/* Release it with free(). */
struct skimmer *skimmer_new(const struct etm4_grammar *grammar);

/*
 * Moves `at` from one packet to a later one: the first that it cannot pass, or one near the end of
 * the bytes, which are fewer than 64 KiB. `low_bits` are those of the time so far. Returns the
 * number of ticks; there is at most one for every two bytes.
 */
size_t skimmer_run(struct skimmer *skimmer, struct bytes bytes, size_t *at, uint8_t low_bits,
		   struct tick *ticks);
