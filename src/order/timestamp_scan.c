#include "order/timestamp_scan.h"

#include "etm/thread_id.h"

#define TRCIDR0_48_BIT_TIMESTAMPS 6
#define ETMCCER_64_BIT_TIMESTAMPS (1u << 29)

/* Bytes scanned at a time: more than any packet, but few enough to keep the cuts in the cache. */
#define SLICE (4 * KIB)

/*
 * The common ETMv4 packets (atoms, addresses, cycle counts and timestamps) are passed at about a
 * byte a cycle, by a finite automaton whose states are shift counts. A byte's row holds, at each
 * state's bit, the state that follows. Loading a row does not wait for the state, so a step is only
 * one shift, and no branch depends on the kind of a packet. The states are written down, and a
 * second pass checks the packets whose fields have no fixed length, and cuts at the timestamps.
 */
#define STATE_MASK 63
#define LONGEST_PAYLOAD 8
#define STRIDE 32
#define STARTS_AT_ONCE 12
#define TOP_BIT (UINT64_C(1) << 63)

/* Headers. */
#define TIMESTAMP_ALONE 0x02
#define LONG_CYCLE_COUNT 0x0e

enum state {
	HEADER = 0,
	IN_SHORT_ADDRESS = 6,
	IN_LAST_FIELD = 12,  /* of any length, in a timestamp or a cycle count */
	IN_FIRST_FIELD = 18, /* in a timestamp that has both */
	RARE_HEADER = 1,     /* the only odd one: it stops the automaton */
};

/*
 * The states that count off a payload's bytes. They share half a row, so each is placed where the
 * six bits of its successor agree with those of its neighbours.
 */
static const uint8_t bytes_left[1 + LONGEST_PAYLOAD] = { HEADER, 62, 56, 54, 48, 38, 44, 40, 32 };

#define INLINE static inline __attribute__((always_inline))

bool timestamps_wrap(const struct source_record *source)
{
	return source_is_etm4(source) ? (source->idr0 >> 24 & 0x1f) == TRCIDR0_48_BIT_TIMESTAMPS
				      : !(source->etmccer & ETMCCER_64_BIT_TIMESTAMPS);
}

static void date_as_restart(struct cut *cut, uint32_t at, uint64_t timestamp)
{
	if (cut->kind == CUT_TIME)
		cut->kind = CUT_LOSS;
	cut->ahead = (uint16_t)MIN(at - cut->at, UNDATED);
	cut->timestamp = timestamp;
}

void cuts_skip_to(struct cut *first, const struct cut *good)
{
	for (struct cut *cut = first; cut < good; cut++)
		date_as_restart(cut, good->at, good->timestamp);
}

/* The time has stepped back to `timestamp`. Unless that one is the damaged one, they were. */
static void retract_cuts(struct timestamp_scan *scan, uint32_t at, uint64_t timestamp, bool dates)
{
	uint32_t reach = MIN(at - scan->confirmed, TIMESTAMP_REACH);

	if (!timestamp || timestamp < scan->floor ||
	    (scan->wraps && (scan->timestamp - timestamp) >> 47))
		return;
	for (size_t i = scan->cuts.count; i--;) {
		struct cut *cut = &scan->cuts.items[i];

		if (at - cut->at > reach || (cut->kind == CUT_TIME && cut->timestamp <= timestamp))
			break;
		date_as_restart(cut, dates ? at : cut->at + UNDATED, timestamp);
	}
	scan->confirmed = at;
}

static void date_restarts(struct timestamp_scan *scan, uint32_t at, uint64_t timestamp)
{
	for (size_t i = scan->cuts.count; i--;) {
		struct cut *cut = &scan->cuts.items[i];

		if (cut->ahead != UNDATED || at - cut->at >= UNDATED)
			break;
		date_as_restart(cut, at, timestamp);
	}
}

/* A `whole` timestamp does not depend on the earlier ones, so it judges them. */
static void found_time(struct timestamp_scan *scan, uint32_t at, uint64_t timestamp, bool whole)
{
	if (unlikely(timestamp < scan->timestamp))
		retract_cuts(scan, at, timestamp, true);
	else if (whole)
		scan->floor = scan->timestamp;
	if (whole)
		scan->confirmed = at;
	if (unlikely(scan->tid != NONE)) {
		vec_push(&scan->threads, (struct thread_timestamp){ scan->tid, timestamp });
		scan->tid = NONE;
	}
	if (!scan->dated)
		date_restarts(scan, at, timestamp);
	else if (timestamp == scan->timestamp)
		return;
	vec_push(&scan->cuts, (struct cut){ .at = at, .kind = CUT_TIME, .timestamp = timestamp });
	scan->timestamp = timestamp;
	scan->dated = true;
}

static void found_restart(struct timestamp_scan *scan, uint32_t at, uint8_t kind)
{
	vec_push(&scan->cuts, (struct cut){ .at = at, .kind = kind, .ahead = UNDATED });
	scan->dated = false;
}

static void found_timestamp_packet(struct timestamp_scan *scan, const uint8_t *packet, uint32_t end)
{
	uint64_t timestamp = etm4_timestamp(packet, scan->base);

	found_time(scan, end, timestamp, !scan->base);
	scan->base = timestamp;
}

static uint64_t after_header(const struct etm4_grammar *grammar, uint8_t header)
{
	switch (grammar->kinds[header]) {
	case PACKET_ATOMS:
	case PACKET_ADDRESS_MATCH:
	case PACKET_EXCEPTION_RETURN:
	case PACKET_IGNORE:
	case PACKET_EVENT:
		return HEADER;
	case PACKET_ADDRESS_SHORT:
		return IN_SHORT_ADDRESS;
	case PACKET_ADDRESS_32:
		return bytes_left[4];
	case PACKET_ADDRESS_64:
		return bytes_left[8];
	case PACKET_TIMESTAMP:
		return header & 1 ? IN_FIRST_FIELD : IN_LAST_FIELD;
	case PACKET_CYCLES:
		if (header == LONG_CYCLE_COUNT && !grammar->cycles_commit)
			return IN_LAST_FIELD;
		return header >= 0x10 ? HEADER : header <= 0x0d ? bytes_left[1] : RARE_HEADER;
	default:
		return RARE_HEADER;
	}
}

static uint64_t *build_automaton(const struct etm4_grammar *grammar)
{
	uint64_t *rows = xcalloc(256, sizeof(*rows));
	uint64_t countdown = 0;

	for (int left = 1; left <= LONGEST_PAYLOAD; left++)
		countdown |= (uint64_t)bytes_left[left - 1] << bytes_left[left];
	for (unsigned byte = 0; byte < 256; byte++) {
		bool more = byte & 0x80;

		rows[byte] = countdown | after_header(grammar, (uint8_t)byte) << HEADER |
			     (uint64_t)bytes_left[more] << IN_SHORT_ADDRESS |
			     (uint64_t)(more ? IN_LAST_FIELD : HEADER) << IN_LAST_FIELD |
			     (uint64_t)(more ? IN_FIRST_FIELD : IN_LAST_FIELD) << IN_FIRST_FIELD;
	}
	return rows;
}

INLINE bool has_rare_header(const uint8_t *stride)
{
	return (load64(stride) | load64(stride + 8) | load64(stride + 16) | load64(stride + 24)) &
	       UINT64_C(0x0101010101010101) * RARE_HEADER;
}

/*
 * Steps until a rare header or the stride that reaches `limit`, and writes down the state after
 * each byte. Returns the size of the whole packets that it passed.
 */
INLINE size_t walk(const uint64_t *rows, const uint8_t *bytes, size_t limit, uint8_t *states)
{
	uint64_t state = HEADER; /* with other states above it: a shift masks its count for free */
	size_t at = 0;

	for (; at < limit; at += STRIDE) {
#pragma GCC unroll 32
		for (size_t i = 0; i < STRIDE; i++) {
			state = rows[bytes[at + i]] >> (state & STATE_MASK);

			/* Volatile, or the compiler packs the bytes into words, which is slower. */
			((volatile uint8_t *)states)[at + i] = (uint8_t)state;
		}

		/* The stride before, whose bytes have by now been stored. */
		if (unlikely(at && has_rare_header(states + at - STRIDE)))
			break;
	}
	for (size_t i = subtract_saturating(at, STRIDE); i < at; i++)
		if (states[i] & RARE_HEADER)
			return i;
	while (at && (states[at - 1] & STATE_MASK) != HEADER)
		at--;
	return at;
}

typedef uint8_t state_vector __attribute__((vector_size(16)));
typedef uint64_t word_vector __attribute__((vector_size(16)));

/* A bit for each of 64 states that is in a field. */
INLINE uint64_t field_bits(const uint8_t *states)
{
	uint64_t bits = 0;

#pragma GCC unroll 4
	for (size_t i = 0; i < 64; i += sizeof(state_vector)) {
		state_vector state;

		memcpy(&state, states + i, sizeof(state));
		state &= STATE_MASK;

		word_vector flags =
			(word_vector)(((state == IN_LAST_FIELD) | (state == IN_FIRST_FIELD)) & 1);

		/* The product has each byte's flag in its top byte. */
		bits |= (flags[0] * UINT64_C(0x0102040810204080) >> 56) << i |
			(flags[1] * UINT64_C(0x0102040810204080) >> 56) << (i + 8);
	}
	return bits;
}

/* Lists where the packets with such fields begin, and returns how many there are. */
INLINE size_t find_fields(uint8_t *states, size_t size, uint16_t *starts)
{
	uint64_t carry = 0;
	size_t count = 0;

	memset(states + size, HEADER, 64);
	for (size_t at = 0; at < size; at += 64) {
		uint64_t bits = field_bits(states + at);
		uint64_t first = bits & ~(bits << 1 | carry);
		volatile uint16_t *to = starts + count;

		/* Many at a time, past the last if need be, so that the count takes few branches.
		 */
		for (count += (size_t)__builtin_popcountll(first); first; to += STARTS_AT_ONCE) {
#pragma GCC unroll 16
			for (int i = 0; i < STARTS_AT_ONCE; i++) {
				to[i] = (uint16_t)(at + (size_t)__builtin_ctzll(first | TOP_BIT));
				first &= first - 1;
			}
		}
		carry = bits >> 63;
	}
	return count;
}

/*
 * Reads a timestamp or cycle count whose fields have one or two bytes. Returns its size, or 0 for
 * any other.
 */
INLINE uint32_t read_short_fields(const uint8_t *packet, uint64_t *timestamp)
{
	uint32_t field = load16(packet + 1), is_long = field >> 7 & 1, size = 2 + is_long;
	uint64_t mask = *packet == LONG_CYCLE_COUNT ? 0 : 0x7f | (0x3f80 & -is_long);
	uint32_t second = *packet & 1 ? load16(packet + size) : 0;

	if ((field & 0x8080) == 0x8080 || (second & 0x8080) == 0x8080)
		return 0;
	*timestamp = (*timestamp & ~mask) | (((field & 0x7f) | (field >> 1 & 0x3f80)) & mask);
	return size + (*packet & 1) + (second >> 7 & 1);
}

/* NOLINTBEGIN(clang-analyzer-core.*): it does not follow the count of bits in find_fields(). */

/*
 * Cuts after each timestamp of one or two bytes that moves the time on, up to the first that needs
 * found_time(). `offset` is that of `bytes` in the chunk.
 */
INLINE const uint16_t *cut_at_short_timestamps(struct timestamp_scan *scan, const uint8_t *bytes,
					       uint32_t offset, const uint16_t *start,
					       const uint16_t *end)
{
	if (!scan->dated || scan->base != scan->timestamp || scan->tid != NONE)
		return start;

	struct cut *cut = vec_reserve(&scan->cuts, (size_t)(end - start));
	uint64_t time = scan->timestamp;

	for (; start < end; start++) {
		const uint8_t *packet = bytes + *start;
		uint64_t next = time;
		uint32_t size = 2, head = load16(packet);

		if (likely((head & 0x80ff) == TIMESTAMP_ALONE))
			next = (time & ~UINT64_C(0x7f)) | head >> 8;
		else if (!(size = read_short_fields(packet, &next)))
			break;
		if (unlikely(next < time))
			break;
		cut->at = offset + *start + size;
		cut->kind = CUT_TIME;
		cut->ahead = 0;
		cut->timestamp = next;
		cut += next != time;
		time = next;
	}
	scan->cuts.count = (size_t)(cut - scan->cuts.items);
	scan->base = scan->timestamp = time;
	return start;
}

/* Returns the offset of a packet that the automaton cannot pass, or of one near the end. */
INLINE size_t pass_common_packets(struct timestamp_scan *scan, struct bytes bytes, size_t at)
{
	uint8_t states[SLICE + 64];
	uint16_t starts[SLICE / 2 + STARTS_AT_ONCE];
	const uint8_t *from = bytes.data + at;
	uint32_t offset = scan->scanned + (uint32_t)at;
	size_t size =
		walk(scan->rows, from, subtract_saturating(bytes.size - at, STRIDE + 1), states);
	const uint16_t *end = starts + find_fields(states, size, starts);

	for (const uint16_t *start = starts; start < end; start++) {
		start = cut_at_short_timestamps(scan, from, offset, start, end);
		if (start == end)
			break;

		/*
		 * A ninth byte has no continuation bit, so the automaton may have gone astray
		 * there.
		 */
		struct packet packet = etm4_packet(&scan->grammar, from + *start, size - *start);

		if (packet.size > 1 + LONGEST_PAYLOAD || packet.kind == PACKET_BAD)
			return at + *start;
		if (packet.kind == PACKET_TIMESTAMP)
			found_timestamp_packet(scan, from + *start, offset + *start + packet.size);
	}
	return at + size;
}

/* NOLINTEND(clang-analyzer-core.*) */

#ifdef __x86_64__
__attribute__((target("avx2,bmi,bmi2,popcnt"))) static size_t
pass_with_bmi2(struct timestamp_scan *scan, struct bytes bytes, size_t at)
{
	return pass_common_packets(scan, bytes, at);
}
#endif

static size_t pass_with_best(struct timestamp_scan *scan, struct bytes bytes, size_t at)
{
#ifdef __x86_64__
	if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"))
		return pass_with_bmi2(scan, bytes, at);
#endif
	return pass_common_packets(scan, bytes, at);
}

static void on_packet(void *self, const struct opencsd_packet *packet)
{
	struct timestamp_scan *scan = self;
	uint32_t at = packet->index + (packet->has_time ? (uint32_t)packet->bytes.size : 0);

	/* Damaged trace can give any index, but cuts must ascend and lie near the slice. */
	if ((int32_t)(at - scan->earliest) < 0 || (int32_t)(scan->scanned - at) < 0)
		return;
	if (packet->has_time)
		found_time(scan, at, packet->time, false);
	else if (packet->restarts)
		found_restart(scan, at, CUT_LOSS); /* no pause: these decoders hold elements back */
	else
		return;
	scan->earliest = at;
}

void timestamp_scan_init(struct timestamp_scan *scan, const struct source_record *source)
{
	*scan = (struct timestamp_scan){ .wraps = timestamps_wrap(source),
					 .tid_in_vmid = source_has_tid_in_vmid(source) };
	if (!source_traces_instructions(source) || !source_has_timestamps(source))
		return;
	if (source_is_etm4(source)) {
		etm4_grammar_init(&scan->grammar, source);
		scan->rows = build_automaton(&scan->grammar);
	} else { /* cs-decode will report a refusal */
		error_free(opencsd_open_packets(&scan->packets, source, on_packet, scan));
	}
}

void timestamp_scan_start_chunk(struct timestamp_scan *scan)
{
	scan->cuts.count = 0;
	scan->synced = scan->dated = false;
	scan->scanned = scan->earliest = scan->confirmed = 0;
	scan->tid = NONE;
	scan->base = 0;
	if (scan->packets)
		opencsd_reset(scan->packets, 0);
}

void timestamp_scan_end_chunk(struct timestamp_scan *scan, uint64_t next)
{
	if (next < scan->timestamp)
		retract_cuts(scan, scan->scanned, next, false);
}

void timestamp_scan_free(struct timestamp_scan *scan)
{
	vec_free(&scan->cuts);
	vec_free(&scan->threads);
	free(scan->rows);
	opencsd_close(scan->packets);
}

static void inspect(struct timestamp_scan *scan, struct packet packet, const uint8_t *bytes,
		    uint32_t at)
{
	switch (packet.kind) {
	case PACKET_TIMESTAMP:
		found_timestamp_packet(scan, bytes, at + packet.size);
		break;
	case PACKET_CONTEXT:
	case PACKET_ADDRESS_CONTEXT:
		if (scan->notes_threads)
			scan->tid = etm4_thread_id(&scan->grammar, scan->tid_in_vmid,
						   (struct bytes){ bytes, packet.size });
		break;
	case PACKET_INFO:
		scan->base = 0;
		break;
	case PACKET_TRACE_ON:
		found_restart(scan, at, CUT_PAUSE);
		break;
	case PACKET_OVERFLOW:
	case PACKET_BAD:
		found_restart(scan, at + packet.size, CUT_LOSS);
		scan->synced = false;
		break;
	default:
		break;
	}
}

static size_t scan_etm4(struct timestamp_scan *scan, struct bytes bytes)
{
	size_t at = 0;

	while (at < bytes.size) {
		size_t left = bytes.size - at;

		if (!scan->synced) {
			size_t skipped = etm4_find_sync(bytes.data + at, left);

			if (skipped == left)
				return at + subtract_saturating(left, ETM4_SYNC_SIZE - 1);
			at += skipped;
			scan->synced = true;
		}
		at = pass_with_best(scan, bytes, at);

		/* The next slice takes the last few bytes faster. */
		if (bytes.size == SLICE && bytes.size - at <= STRIDE + 1)
			break;

		struct packet packet =
			etm4_packet(&scan->grammar, bytes.data + at, bytes.size - at);

		if (!packet.size)
			break;
		inspect(scan, packet, bytes.data + at, scan->scanned + (uint32_t)at);
		at += packet.size;
	}
	return at;
}

static void scan_with_opencsd(struct timestamp_scan *scan, struct bytes bytes)
{
	if (scan->scanned - scan->earliest > SLICE)
		scan->earliest = scan->scanned - (uint32_t)SLICE;
	scan->scanned += (uint32_t)bytes.size;
	opencsd_feed(scan->packets, bytes);
}

bool timestamp_scan_feed(struct timestamp_scan *scan, struct bytes bytes)
{
	uint32_t start = scan->scanned;

	bytes.size = MIN(bytes.size, SLICE);
	if (scan->packets)
		scan_with_opencsd(scan, bytes);
	else
		scan->scanned += (uint32_t)(scan->rows ? scan_etm4(scan, bytes) : bytes.size);
	return scan->scanned != start;
}
