/* Lists the packets of undecoded trace, as OpenCSD describes them. */
#pragma once

#include "base/row.h"
#include "stream/catalog.h"

struct packet_lister {
	struct catalog *catalog;
	struct output *out;
	struct row row;
	bool verbose;

	/* private; zeroed at first */
	VEC(struct packet_source) sources;
	uint16_t current;
};

/* Takes a run's next bytes. With RUN_FIRST they begin a chunk. */
void packets_list(struct packet_lister *lister, const struct run *run, struct bytes bytes);

/* Lists what was held back, tells the user of the sources that were skipped, and frees it all. */
void packets_finish(struct packet_lister *lister);
