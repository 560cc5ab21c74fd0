/* All that decoding one stream needs. */
#pragma once

#include "decode/losses.h"
#include "decode/pool.h"
#include "decode/source.h"

struct workshop {
	enum engine_choice choice;
	uint32_t max_blocks;
	bool dates_sideband;

	struct history history;
	struct memory memory;
	struct dictionary dictionary;
	VEC(struct source *) sources; /* by ID, with holes */
	struct pool pool;
	struct address_cache *caches; /* one for each of the pool's workers */

	struct flow_writer writer;
	struct losses losses;
	uint64_t time; /* of the last time mark */
};

/* The caller sets the first two fields. */
void workshop_init(struct workshop *shop, struct library *library, struct output *out,
		   unsigned threads);
void workshop_free(struct workshop *shop);

/* One that was never described has an unknown protocol. */
struct source *workshop_source(struct workshop *shop, uint16_t id);

struct workplace workshop_place(struct workshop *shop, unsigned worker, struct trail *trail,
				struct moment moment);

/* For when what an address means has changed in a way that views do not show. */
void workshop_forget_addresses(struct workshop *shop);

/* While no job runs: applies the kernel's patches up to this time, and bounds the dictionary. */
void workshop_tidy(struct workshop *shop, uint64_t time);

/* Writes part of a trail, which ran at this time. Its blocks must have been written. */
void workshop_write(struct workshop *shop, uint16_t source, uint64_t time,
		    const struct trail *trail, struct trail_length from, struct trail_length to);
