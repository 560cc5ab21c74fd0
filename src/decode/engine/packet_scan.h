/*
 * Parts a stretch of common ETMv4 packets into lists, for the fast path.
 *
 * The kind of the next packet cannot be predicted, so a parser that branches on it spends most of
 * its time on wrong guesses. Here vectors first work out, for every byte, how long the packets that
 * start there would be. A loop with no branch on the data then hops from packet to packet.
 */
#pragma once

#include "decode/engine/flow_buffer.h"
#include "etm/etm4.h"

#define SCAN_SIZE 1024

/* This many bytes past those that are scanned must be readable. */
#define SCAN_SLACK 80

/* Atom packets that follow one another are taken together, up to this many. */
#define GROUP_PACKETS 4

struct packet_scan {
	const uint8_t *bytes;
	uint32_t first, size; /* the index of the first byte, and how many are measured */

	/*
	 * Groups of atom packets. One more follows, which has none and starts where the scan
	 * stopped.
	 */
	size_t group_count;
	uint16_t starts[SCAN_SIZE + 1];	       /* in the bytes */
	uint16_t events_before[SCAN_SIZE + 1]; /* how many */
	uint32_t atoms[SCAN_SIZE + 1];	       /* the packets, the first lowest */

	/* Address packets, with the group that follows each. */
	size_t address_count;
	uint16_t address_starts[SCAN_SIZE + 1], address_groups[SCAN_SIZE + 1];

	uint16_t events[2 * SCAN_SIZE + 8]; /* the codes of cycle counts and the ends of pieces */
	const struct piece_end *piece;	    /* the one that it stopped in */

	/* private */
	bool counts_cycles;
	uint8_t hops[SCAN_SIZE + SCAN_SLACK], kinds[SCAN_SIZE + SCAN_SLACK],
		is_end[SCAN_SIZE + SCAN_SLACK];
	const struct piece_end *unmarked; /* the first whose end is not in `is_end` */
};

/* With a greater threshold a cycle count might not fit in a code. */
#define SCAN_MAX_THRESHOLD (CODE_MAX_CYCLES - 0x3fff)

/*
 * Measures up to SCAN_SIZE of these bytes, which must stay in place while it is used. Without
 * `counts_cycles` it stops at cycle counts.
 */
void packet_scan_measure(struct packet_scan *scan, const struct etm4_grammar *grammar,
			 bool counts_cycles, struct bytes bytes, uint32_t first,
			 struct piece_ends ends);

/*
 * Lists the packets from a measured index on, as far as they are common and lie within their
 * pieces. Timestamps are left out. The parser is as it stands at that index.
 */
void packet_scan_list(struct packet_scan *scan, const struct etm4_grammar *grammar,
		      const struct etm4_parser *parser, uint32_t index,
		      const struct piece_end *piece);

/* How an address packet's field and an earlier address make its address. */
struct address_form {
	uint64_t kept;	     /* a mask of the earlier address */
	uint64_t whole;	     /* and of the field, */
	uint32_t up_1, up_2; /* moved up by these bits */
	uint32_t set;	     /* of instructions */
	int32_t earlier;     /* its place in the list, from the last */
};

extern const struct address_form address_forms[16][2];

/*
 * The address in a listed packet. `last` points at the address before, which the two before that
 * precede. In AArch32 a 32-bit address clears the upper half, which this keeps: so there the caller
 * must stop at an address that has one.
 */
static inline uint64_t packet_scan_address(const uint8_t *packet, const uint64_t *last)
{
	const struct address_form *form = &address_forms[packet[0] % 16][packet[1] >> 7];
	uint64_t field = load64(packet + 1);
	uint32_t low = ((uint32_t)field << 1 & form->up_1) | ((uint32_t)field << 2 & form->up_2) |
		       form->set;

	return (last[form->earlier] & form->kept) | ((field & form->whole) | low);
}
