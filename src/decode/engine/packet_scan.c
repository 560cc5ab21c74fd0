#include "decode/engine/packet_scan.h"

#define INLINE static inline __attribute__((always_inline))

/* Bytes are measured in whole multiples of the widest vector. */
#define VECTOR 32

/*
 * A hop is a group of atom packets and one other packet; either may be missing. These are its kind.
 */
enum {
	HOP_ATOMS = 7, /* how many packets */
	HOP_CYCLES = 0x40,
	HOP_ADDRESS = 0x80,
	OTHER_SIZE = 0xf, /* beside those two, while the other packet is measured */
};

/*
 * The loops over bytes select with masks and never branch, so that the compiler makes vectors of
 * them.
 */
INLINE uint8_t when(bool condition, uint8_t value)
{
	return (uint8_t)-condition & value;
}

INLINE bool is_between(uint8_t byte, uint8_t first, uint8_t last)
{
	return (uint8_t)(byte - first) <= (uint8_t)(last - first);
}

/*
 * The size of a packet that has `before` bytes and then a field of one or two; 0 if that is longer.
 */
INLINE uint8_t size_with_field(const uint8_t *packet, uint8_t before)
{
	return when((int8_t)(packet[before] & packet[before + 1]) >= 0,
		    (uint8_t)(before + 1 + ((int8_t)packet[before] < 0)));
}

/* The size and kind of a packet. It is 0 for atoms, and for what is not common. */
INLINE uint8_t measure_other(const uint8_t *packet, bool counts_cycles, uint8_t commit_mask)
{
	uint8_t header = packet[0], one_field = size_with_field(packet, 1);
	uint8_t other = when(is_between(header, 0x90, 0x92), HOP_ADDRESS | 1) |
			when(is_between(header, 0x95, 0x96),
			     (uint8_t)((HOP_ADDRESS | 2) + ((int8_t)packet[1] < 0))) |
			when(is_between(header, 0x9a, 0x9b), HOP_ADDRESS | 5) |
			when(header == 0x9d, HOP_ADDRESS | 9) | when(header == 0x02, one_field);

	if (!counts_cycles)
		return other;

	uint8_t two_fields = when((int8_t)packet[1] >= 0, size_with_field(packet, 2));
	uint8_t cycles =
		when(is_between(header, 0x10, 0x1f), 1) | when(is_between(header, 0x0c, 0x0d), 2) |
		when(header == 0x0e, (two_fields & commit_mask) | (one_field & ~commit_mask));

	return other | cycles | when(cycles, HOP_CYCLES) | when(header == 0x03, two_fields);
}

INLINE void measure(struct packet_scan *restrict scan, const uint8_t *restrict bytes,
		    bool cycles_commit)
{
	size_t size = (scan->size + VECTOR - 1) / VECTOR * VECTOR;
	uint8_t others[SCAN_SIZE + VECTOR], commit_mask = when(cycles_commit, 0xff);

	if (scan->counts_cycles)
		for (size_t i = 0; i < size + VECTOR; i++)
			others[i] = measure_other(bytes + i, true, commit_mask);
	else
		for (size_t i = 0; i < size + VECTOR; i++)
			others[i] = measure_other(bytes + i, false, 0);
	for (size_t i = 0; i < size; i++) {
		uint8_t in_group = 0xff, count = 0, other = others[i];

		/* `others` is 0 at atoms, so this picks the one after the group. */
#pragma GCC unroll 4
		for (size_t n = 0; n < GROUP_PACKETS; n++) {
			in_group = when(bytes[i + n] >= ETM4_FIRST_ATOMS, in_group);
			count -= in_group;
			other |= in_group & others[i + n + 1];
		}
		scan->hops[i] = count + (other & OTHER_SIZE);
		scan->kinds[i] = count | (other & (HOP_CYCLES | HOP_ADDRESS));
	}
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static void measure_with_avx2(struct packet_scan *restrict scan,
							      const uint8_t *restrict bytes,
							      bool cycles_commit)
{
	measure(scan, bytes, cycles_commit);
}
#endif

static void measure_with_baseline(struct packet_scan *restrict scan, const uint8_t *restrict bytes,
				  bool cycles_commit)
{
	measure(scan, bytes, cycles_commit);
}

struct cycle_packet {
	uint16_t start, event;
};

/*
 * Marks the ends of pieces that a hop may pass: not the last, nor one that an empty piece follows.
 */
static void mark_ends(struct packet_scan *scan, struct piece_ends ends)
{
	const struct piece_end *piece = ends.next;
	uint32_t first = scan->first, size = scan->size;

	memset(scan->is_end, 0, size + VECTOR);
	for (; piece != ends.last && piece->end - first < size && piece[1].end != piece->end;
	     piece++)
		scan->is_end[piece->end - first] = 1;
	scan->unmarked = piece;
}

void packet_scan_measure(struct packet_scan *scan, const struct etm4_grammar *grammar,
			 bool counts_cycles, struct bytes bytes, uint32_t first,
			 struct piece_ends ends)
{
	scan->bytes = bytes.data;
	scan->first = first;
	scan->size = (uint32_t)MIN(bytes.size, SCAN_SIZE);
	scan->counts_cycles = counts_cycles;
#ifdef __x86_64__
	if (__builtin_cpu_supports("avx2"))
		measure_with_avx2(scan, bytes.data, grammar->cycles_commit);
	else
#endif
		measure_with_baseline(scan, bytes.data, grammar->cycles_commit);
	memset(scan->hops + scan->size, 0, VECTOR);
	mark_ends(scan, ends);
}

static inline uint32_t read_cycles(const uint8_t *packet, bool cycles_commit)
{
	uint32_t field = load16(packet + 1 + cycles_commit);
	uint32_t format_1 = (field & 0x7f) | (field >> 1 & 0x3f80 & -(field >> 7 & 1));
	uint32_t counts[] = { packet[1] & 0xfu, format_1, packet[0] & 3u };

	return counts[(packet[0] >= 0x0e) + (packet[0] >= 0x10)];
}

/*
 * Hops as far as `end`, and returns the number of cycle counts. Each list's next entry is written
 * at every hop, and counted only if the hop has one.
 */
INLINE size_t hop(struct packet_scan *scan, size_t at, size_t end,
		  struct cycle_packet *cycle_packets, bool counts_cycles, bool passes_ends)
{
	static const uint32_t masks[] = { 0, 0xff, 0xffff, 0xffffff, 0xffffffff };
	const uint8_t *bytes = scan->bytes;
	size_t groups = 0, addresses = 0, cycles = 0, events = 0;

	for (size_t size; (size = scan->hops[at]) - 1 < end - at;) {
		size_t kind = scan->kinds[at], other = at + (kind & HOP_ATOMS);

		scan->starts[groups] = (uint16_t)at;
		scan->atoms[groups] = load32(bytes + at) & masks[kind & HOP_ATOMS];
		if (counts_cycles || passes_ends)
			scan->events_before[groups] = (uint16_t)events;
		groups += at < other;
		scan->address_starts[addresses] = (uint16_t)other;
		scan->address_groups[addresses] = (uint16_t)groups;
		addresses += kind / HOP_ADDRESS;
		if (counts_cycles) {
			cycle_packets[cycles] =
				(struct cycle_packet){ (uint16_t)other, (uint16_t)events };
			cycles += kind / HOP_CYCLES % 2;
			events += kind / HOP_CYCLES % 2;
		}
		at += size;
		if (passes_ends)
			events += scan->is_end[at];
	}
	if (!counts_cycles && !passes_ends)
		memset(scan->events_before, 0, groups * sizeof(*scan->events_before));
	scan->starts[groups] = (uint16_t)at;
	scan->atoms[groups] = 0;
	scan->events_before[groups] = (uint16_t)events;
	scan->group_count = groups;
	scan->address_count = addresses;
	return cycles;
}

void packet_scan_list(struct packet_scan *scan, const struct etm4_grammar *grammar,
		      const struct etm4_parser *parser, uint32_t index,
		      const struct piece_end *piece)
{
	struct cycle_packet cycle_packets[SCAN_SIZE + 1];
	size_t at = index - scan->first, cycles = 0;
	bool passes_ends = piece < scan->unmarked && piece->end != index;

	if (passes_ends) {
		size_t end = scan->unmarked->end - scan->first;

		cycles = scan->counts_cycles ? hop(scan, at, end, cycle_packets, true, true)
					     : hop(scan, at, end, cycle_packets, false, true);
		scan->piece = piece + (scan->events_before[scan->group_count] - cycles);

		/* Otherwise a hop has jumped over an end. */
		passes_ends = scan->piece == scan->unmarked ||
			      scan->piece->end - scan->first > scan->starts[scan->group_count];
	}
	if (!passes_ends) {
		size_t end = piece->end - scan->first;

		cycles = scan->counts_cycles ? hop(scan, at, end, cycle_packets, true, false)
					     : hop(scan, at, end, cycle_packets, false, false);
		scan->piece = piece;
	}
	for (size_t i = 0; i < scan->events_before[scan->group_count]; i += 8)
		for (size_t n = 0; n < 8; n++)
			scan->events[i + n] = CODE_END;
	for (size_t i = 0; i < cycles; i++)
		scan->events[cycle_packets[i].event] =
			(uint16_t)(CODE_CYCLES + parser->cycle_threshold +
				   read_cycles(scan->bytes + cycle_packets[i].start,
					       grammar->cycles_commit));
}

#define BOTH_FORMS(header, ...) [(header) % 16] = { { __VA_ARGS__ }, { __VA_ARGS__ } }
#define BITS_FROM(bit) (UINT64_MAX << (bit))

/* By header from 0x90, and by the top bit of the field's first byte. */
const struct address_form address_forms[16][2] = {
	BOTH_FORMS(0x90, UINT64_MAX, .earlier = 0),
	BOTH_FORMS(0x91, UINT64_MAX, .earlier = -1),
	BOTH_FORMS(0x92, UINT64_MAX, .earlier = -2),
	[0x95 % 16] = { { BITS_FROM(9), .up_2 = 0x1fc },
			{ BITS_FROM(17), 0, 0x1fe00, .up_2 = 0x1fc } },
	[0x96 % 16] = { { BITS_FROM(8), 0, 0xfe, .set = 1 },
			{ BITS_FROM(16), 0xff00, 0xfe, .set = 1 } },
	BOTH_FORMS(0x9a, BITS_FROM(32), 0xffff0000, 0xfe00, .up_2 = 0x1fc),
	BOTH_FORMS(0x9b, BITS_FROM(32), 0xffffff00, 0xfe, .set = 1),
	BOTH_FORMS(0x9d, 0, BITS_FROM(16), 0xfe00, .up_2 = 0x1fc),
};
