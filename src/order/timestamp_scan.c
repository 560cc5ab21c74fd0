#include "order/timestamp_scan.h"

/* Bytes scanned at a time: more than any packet, but few enough to keep the cuts in the cache. */
#define SLICE (4 * KIB)

/*
 * The common ETMv4 packets (atoms, addresses, short cycle counts and one-byte timestamps) are
 * passed at about a byte a cycle, by a finite automaton whose states are shift counts. A byte's row
 * holds, at each state's bit, the state that follows. Loading a row does not wait for the state, so
 * a step is only one shift, and no branch depends on the kind of a packet.
 */
#define STATE_BITS 6
#define STATE_MASK 63
#define STOP_MASK 7
#define LONGEST_PAYLOAD 8
#define STRIDE 16

/* The last state has only four bits of a row, which is enough for the HEADER that follows it. */
#define BYTES_LEFT(count) ((11 - (count)) * STATE_BITS)

enum state {
	HEADER = 0,
	IN_SHORT_ADDRESS = STATE_BITS,
	IN_TIMESTAMP = 2 * STATE_BITS,

	/* The odd ones stop the automaton. */
	TIME_CHANGED = 1,
	RARE_HEADER = 3,
	LONG_TIMESTAMP = 5,
};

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
		uint64_t in_timestamp = byte & 0x80 ? LONG_TIMESTAMP : TIME_CHANGED;

		rows[byte] = after_header(grammar, (uint8_t)byte) << HEADER |
			     in_address << IN_SHORT_ADDRESS | in_timestamp << IN_TIMESTAMP |
			     countdown;
	}
	return rows;
}

/* Steps until it stops, or until the first header from about `limit` on. Returns where it is. */
static inline const uint8_t *walk(const uint64_t *rows, const uint8_t *at, const uint8_t *limit,
				  uint64_t *stop)
{
	uint64_t state = HEADER; /* with other states above it: a shift masks its count for free */

	for (; at < limit; at += STRIDE) {
#pragma GCC unroll 16
		for (int i = 0; i < STRIDE; i++) {
			state = rows[at[i]] >> (state & STATE_MASK);
			if (unlikely(state & 1)) {
				*stop = state & STOP_MASK;
				return at + i + 1;
			}
		}
	}
	while ((state & STATE_MASK) != HEADER && !(state & 1))
		state = rows[*at++] >> (state & STATE_MASK);
	*stop = state & STOP_MASK;
	return at;
}

/*
 * Passes over the common packets from `at` on, and cuts after each one-byte timestamp that changes
 * the time. Returns the offset of a packet that it cannot pass, or of one near the end.
 */
static size_t pass_common_packets(struct timestamp_scan *scan, struct bytes bytes, size_t at)
{
	/* Toggled in the row of the time's low bits, so that a repeated timestamp does not stop. */
	const uint64_t repeat = (uint64_t)(TIME_CHANGED ^ HEADER) << IN_TIMESTAMP;
	const uint8_t *limit =
		bytes.data + subtract_saturating(bytes.size, STRIDE + LONGEST_PAYLOAD);
	const uint8_t *next = bytes.data + at;
	uint64_t *rows = scan->rows, time = scan->timestamp, stop;

	if (scan->dated && scan->base == time) {
		struct cut *cut = vec_reserve(&scan->cuts, SLICE / 2);

		for (;;) {
			rows[time & 0x7f] ^= repeat;
			next = walk(rows, next, limit, &stop);
			rows[time & 0x7f] ^= repeat;
			if (stop != TIME_CHANGED)
				break;
			time = (time & ~UINT64_C(0x7f)) | next[-1];
			*cut++ = (struct cut){ .at = scan->scanned + (uint32_t)(next - bytes.data),
					       .timestamp = time };
		}
		scan->cuts.count = (size_t)(cut - scan->cuts.items);
		scan->base = scan->timestamp = time;
	} else {
		next = walk(rows, next, limit, &stop);
	}

	/* Back to the header of the packet that stopped it. */
	return (size_t)(next - bytes.data) - (stop == HEADER ? 0 : stop == RARE_HEADER ? 1 : 2);
}

static void date_restarts(struct timestamp_scan *scan, uint32_t at, uint64_t timestamp)
{
	for (size_t i = scan->cuts.count; i--;) {
		struct cut *restart = &scan->cuts.items[i];

		if (restart->kind == CUT_TIME || at - restart->at >= UNDATED)
			break;
		restart->ahead = (uint16_t)(at - restart->at);
		restart->timestamp = timestamp;
	}
}

static void found_time(struct timestamp_scan *scan, uint32_t at, uint64_t timestamp)
{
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

static void on_packet(void *self, const struct opencsd_packet *packet)
{
	struct timestamp_scan *scan = self;
	uint32_t at = packet->index + (packet->has_time ? (uint32_t)packet->bytes.size : 0);

	/* Damaged trace can give any index, but cuts must ascend and lie near the slice. */
	if ((int32_t)(at - scan->earliest) < 0 || (int32_t)(scan->scanned - at) < 0)
		return;
	if (packet->has_time)
		found_time(scan, at, packet->time);
	else if (packet->restarts)
		found_restart(scan, at, CUT_LOSS); /* no pause: these decoders hold elements back */
	else
		return;
	scan->earliest = at;
}

void timestamp_scan_init(struct timestamp_scan *scan, const struct source_record *source)
{
	*scan = (struct timestamp_scan){ 0 };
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
	scan->scanned = scan->earliest = 0;
	scan->base = 0;
	if (scan->packets)
		opencsd_reset(scan->packets, 0);
}

void timestamp_scan_free(struct timestamp_scan *scan)
{
	vec_free(&scan->cuts);
	free(scan->rows);
	opencsd_close(scan->packets);
}

static void inspect(struct timestamp_scan *scan, struct packet packet, const uint8_t *bytes,
		    uint32_t at)
{
	switch (packet.kind) {
	case PACKET_TIMESTAMP:
		scan->base = etm4_timestamp(bytes, scan->base);
		found_time(scan, at + packet.size, scan->base);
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
