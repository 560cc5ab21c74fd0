#include "order/timestamp_scan.h"

#include "etm/thread_id.h"

#define TRCIDR0_48_BIT_TIMESTAMPS 6
#define ETMCCER_64_BIT_TIMESTAMPS (1u << 29)

/* Bytes scanned at a time: more than any packet, but few enough to keep the cuts in the cache. */
#define SLICE (4 * KIB)

/*
 * The common ETMv4 packets (atoms, addresses, short cycle counts and timestamps) are passed at
 * about a byte a cycle, by a finite automaton whose states are shift counts. A byte's row holds, at
 * each state's bit, the state that follows. Loading a row does not wait for the state, so a step is
 * only one shift, and no branch depends on the kind of a packet. The states are written down, and a
 * second pass finds the timestamps among them.
 */
#define STATE_BITS 6
#define STATE_MASK 63
#define LONGEST_PAYLOAD 8
#define STRIDE 16

/* The last state has only four bits of a row, which is enough for the HEADER that follows it. */
#define BYTES_LEFT(count) ((11 - (count)) * STATE_BITS)

enum state {
	HEADER = 0,
	IN_SHORT_ADDRESS = STATE_BITS,
	IN_TIMESTAMP = 2 * STATE_BITS,
	RARE_HEADER = 1, /* the only odd one: it stops the automaton */
};

#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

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
		return BYTES_LEFT(4);
	case PACKET_ADDRESS_64:
		return BYTES_LEFT(8);
	case PACKET_TIMESTAMP:
		return header & 1 ? RARE_HEADER : IN_TIMESTAMP;
	case PACKET_CYCLES:
		return header >= 0x10 ? HEADER : header <= 0x0d ? BYTES_LEFT(1) : RARE_HEADER;
	default:
		return RARE_HEADER;
	}
}

static uint64_t *build_automaton(const struct etm4_grammar *grammar)
{
	uint64_t *rows = xcalloc(256, sizeof(*rows));
	uint64_t countdown = 0;

	for (int left = 2; left <= LONGEST_PAYLOAD; left++)
		countdown |= (uint64_t)BYTES_LEFT(left - 1) << BYTES_LEFT(left);
	for (unsigned byte = 0; byte < 256; byte++) {
		uint64_t in_address = byte & 0x80 ? BYTES_LEFT(1) : HEADER;
		uint64_t in_timestamp = byte & 0x80 ? IN_TIMESTAMP : HEADER;

		rows[byte] = after_header(grammar, (uint8_t)byte) << HEADER |
			     in_address << IN_SHORT_ADDRESS | in_timestamp << IN_TIMESTAMP |
			     countdown;
	}
	return rows;
}

/*
 * Steps until a rare header or the stride that reaches `limit`, and writes down the state after
 * each byte. Returns the size of the whole packets that it passed.
 */
static inline size_t walk(const uint64_t *rows, const uint8_t *bytes, size_t limit, uint8_t *states)
{
	uint64_t state = HEADER; /* with other states above it: a shift masks its count for free */
	size_t at = 0;

	for (; at < limit; at += STRIDE) {
#pragma GCC unroll 16
		for (size_t i = 0; i < STRIDE; i++) {
			state = rows[bytes[at + i]] >> (state & STATE_MASK);
			if (unlikely(state & RARE_HEADER))
				return at + i;
			states[at + i] = (uint8_t)state;
		}
	}
	while (at && (states[at - 1] & STATE_MASK) != HEADER)
		at--;
	return at;
}

/* A bit for each of 64 states that is IN_TIMESTAMP. */
static inline uint64_t timestamp_bits(const uint8_t *states)
{
	uint64_t bits = 0;

#pragma GCC unroll 8
	for (size_t i = 0; i < 64; i += 8) {
		uint64_t differs =
			(load64(states + i) ^ EACH_BYTE(IN_TIMESTAMP)) & EACH_BYTE(STATE_MASK);
		uint64_t equal = (EACH_BYTE(0x80) - differs) & EACH_BYTE(0x80);

		bits |= (equal * UINT64_C(0x0002040810204081) >> 56) << i;
	}
	return bits;
}

/* Lists where the timestamp packets among `size` states begin, and returns how many there are. */
static inline size_t find_timestamps(uint8_t *states, size_t size, uint16_t *starts)
{
	uint64_t carry = 0;
	size_t count = 0;

	memset(states + size, HEADER, 64);
	for (size_t at = 0; at < size; at += 64) {
		uint64_t bits = timestamp_bits(states + at);
		uint64_t first = bits & ~(bits << 1 | carry);

		/* Several at a time, past the last if need be, so that the count takes few
		 * branches. */
		while (first) {
#pragma GCC unroll 4
			for (int i = 0; i < 4; i++) {
				starts[count] = (uint16_t)(at + (size_t)__builtin_ctzll(
									first | UINT64_C(1) << 63));
				count += first != 0;
				first &= first - 1;
			}
		}
		carry = bits >> 63;
	}
	return count;
}

/*
 * Cuts after each timestamp of one or two bytes that moves the time on, up to the first that needs
 * found_time(). `offset` is that of `bytes` in the chunk.
 */
static inline const uint16_t *cut_at_short_timestamps(struct timestamp_scan *scan,
						      const uint8_t *bytes, uint32_t offset,
						      const uint16_t *start, const uint16_t *end)
{
	if (!scan->dated || scan->base != scan->timestamp || scan->tid != NONE)
		return start;

	struct cut *cut = vec_reserve(&scan->cuts, (size_t)(end - start));
	uint64_t time = scan->timestamp;

	for (; start < end; start++) {
		uint64_t value = load16(bytes + *start + 1);
		uint64_t is_long = value >> 7 & 1, mask = 0x7f | (0x3f80 & -is_long);
		uint64_t next = (time & ~mask) | (((value & 0x7f) | (value >> 1 & 0x3f80)) & mask);

		if (unlikely((value & 0x8080) == 0x8080 || next < time))
			break;
		*cut = (struct cut){ .at = offset + *start + 2 + (uint32_t)is_long,
				     .timestamp = next };
		cut += next != time;
		time = next;
	}
	scan->cuts.count = (size_t)(cut - scan->cuts.items);
	scan->base = scan->timestamp = time;
	return start;
}

/* Returns the offset of a packet that the automaton cannot pass, or of one near the end. */
static size_t pass_common_packets(struct timestamp_scan *scan, struct bytes bytes, size_t at)
{
	uint8_t states[SLICE + 64];
	uint16_t starts[SLICE / 2 + 1];
	const uint8_t *from = bytes.data + at;
	uint32_t offset = scan->scanned + (uint32_t)at;
	size_t size =
		walk(scan->rows, from, subtract_saturating(bytes.size - at, STRIDE + 1), states);
	const uint16_t *end = starts + find_timestamps(states, size, starts);

	for (const uint16_t *start = starts; start < end; start++) {
		start = cut_at_short_timestamps(scan, from, offset, start, end);
		if (start == end)
			break;

		/*
		 * A ninth byte has no continuation bit, so the automaton may have gone astray
		 * there.
		 */
		struct packet packet = etm4_packet(&scan->grammar, from + *start, size - *start);

		if (packet.size > 1 + LONGEST_PAYLOAD)
			return at + *start;
		found_timestamp_packet(scan, from + *start, offset + *start + packet.size);
	}
	return at + size;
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
		at = pass_common_packets(scan, bytes, at);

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
