/* Finds where one shard can hand a chunk to the next. */
#pragma once

#include "etm/etm4.h"

/* Bytes that both shards get: the earlier counts them, and the later only picks up the flow. */
struct seam {
	size_t start, end;
};

/* A search through one chunk. A zeroed one has not begun. */
struct seam_search {
	bool synced; /* it is at a packet, as the chunk's decoder sees them */
};

/* Only a source that leaves nothing uncommitted can change decoders in the middle of a chunk. */
static inline bool source_has_seams(const struct source_record *source)
{
	return source_is_etm4(source) && !source->idr8;
}

/* Looks in the chunk's next bytes. After a success, the search must begin again. */
bool seam_find(struct seam_search *search, const struct source_record *source, struct bytes bytes,
	       struct seam *seam);
