/* Private to the adapter: one OpenCSD decode tree, with a single unformatted source. */
#pragma once

#include <opencsd/c_api/opencsd_c_api.h>

#include "etm/opencsd.h"

struct opencsd {
	dcd_tree_handle_t tree;
	unsigned char id;
	struct source_record source;
	uint32_t index; /* of the next byte */
	void *self;	/* for the callback or the client */

	packet_callback *on_packet;	     /* a lister's */
	const struct decoder_client *client; /* a decoder's */

	/* A parser's: the packet that it is reading, and how many OpenCSD has found in it. */
	struct packet_fields *fields;
	unsigned packet_count;
	bool is_reset; /* it has read nothing since */
};

/*
 * Copies `initial` and makes its tree, with a whole decoder if it has a client. `attach` connects
 * the callbacks, under the lock that OpenCSD's global lists need.
 */
struct error *opencsd_tree_open(struct opencsd **opened, const struct opencsd *initial,
				ocsd_err_t (*attach)(struct opencsd *));
