/* Private to the adapter: one OpenCSD decode tree, with a single unformatted source. */
#pragma once

#include <opencsd/c_api/opencsd_c_api.h>

#include "etm/etm4.h"
#include "etm/opencsd.h"

#define GUARD_DEPTH 256

/* The newest of the elements that an ETMv4 decoder has not committed. */
struct guard {
	uint8_t elements[GUARD_DEPTH]; /* a ring */
	uint32_t top, depth;
	bool synced, awaits_address;
};

struct opencsd {
	dcd_tree_handle_t tree;
	unsigned char id;
	struct source_record source;
	uint32_t index; /* of the next byte */
	void *self;

	/* A packet processor has this... */
	packet_callback *on_packet;

	/* ...and a decoder these. */
	const struct opencsd_client *client;
	struct etm4_grammar grammar;
	struct guard guard;
	bool priming;
	uint32_t context_index; /* of the last packet that changed the context */
};

/* `attach` connects the callbacks, under the lock that OpenCSD's global lists need. */
struct error *opencsd_tree_open(struct opencsd **opened, const struct opencsd *initial,
				int create_flags, ocsd_err_t (*attach)(struct opencsd *));

/* Returns false if OpenCSD gave up. Either way it moves `bytes` past what was taken. */
bool opencsd_tree_feed(struct opencsd *opencsd, struct bytes *bytes);
void opencsd_tree_reset(struct opencsd *opencsd);

ocsd_err_t opencsd_attach_guard(struct opencsd *opencsd);

/* After a reset: replaces what a decoder would remember of earlier trace. */
void opencsd_prime(struct opencsd *opencsd);
