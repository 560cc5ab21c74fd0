/*
 * Holds back the packets of an ETMv4 or ETE unit that traces speculatively until they are
 * committed, and drops those that are cancelled (Arm IHI 0064, "Speculation resolution").
 */
#pragma once

#include "base/vec.h"
#include "etm/etm4.h"

/* A zeroed one with a `max_depth` is ready. Free `held` with vec_free(). */
struct speculation {
	uint32_t max_depth;
	uint32_t depth, committed;	 /* how many of the P0 elements held are not, and are */
	FIFO(struct packet_fields) held; /* one atom to a packet */
};

/*
 * Forgets all packets. A Trace Info packet says that `unseen` elements from before it are still
 * uncommitted. Returns false if the unit cannot have so many.
 */
bool speculation_start(struct speculation *speculation, uint32_t unseen);

/* Returns false if the packet resolves elements that are not there. */
bool speculation_add(struct speculation *speculation, const struct packet_fields *packet);

/*
 * After each addition, call it until it returns false: it gives the packets that are certain.
 * The `number` of a Discard or Overflow packet then says how many P0 elements it dropped.
 */
bool speculation_next(struct speculation *speculation, struct packet_fields *packet);
