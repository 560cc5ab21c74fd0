/*
 * A finite automaton whose states are shift counts. A byte's row holds, at each state's bit, the
 * state that follows. Loading a row does not wait for the state, so a step is only one shift, and
 * no branch depends on the kind of a packet.
 */
#include "order/skim.h"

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

struct skimmer {
	uint64_t rows[256];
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

struct skimmer *skimmer_new(const struct etm4_grammar *grammar)
{
	struct skimmer *skimmer = xcalloc(1, sizeof(*skimmer));
	uint64_t countdown = 0;

	for (int left = 2; left <= LONGEST_PAYLOAD; left++)
		countdown |= (uint64_t)BYTES_LEFT(left - 1) << BYTES_LEFT(left);
	for (unsigned byte = 0; byte < ARRAY_SIZE(skimmer->rows); byte++) {
		uint64_t in_address = byte & 0x80 ? BYTES_LEFT(1) : HEADER;
		uint64_t in_timestamp = byte & 0x80 ? LONG_TIMESTAMP : TIME_CHANGED;

		skimmer->rows[byte] = after_header(grammar, (uint8_t)byte) << HEADER |
				      in_address << IN_SHORT_ADDRESS |
				      in_timestamp << IN_TIMESTAMP | countdown;
	}
	return skimmer;
}

/* Makes a timestamp of this value lead to HEADER, so that repeats cost nothing; or undoes that. */
static inline void toggle_time(struct skimmer *skimmer, uint8_t low_bits)
{
	if (low_bits != SKIM_NO_TIME)
		skimmer->rows[low_bits] ^= (uint64_t)(TIME_CHANGED ^ HEADER) << IN_TIMESTAMP;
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

size_t skimmer_run(struct skimmer *skimmer, struct bytes bytes, size_t *at, uint8_t low_bits,
		   struct tick *ticks)
{
	const uint8_t *limit =
		bytes.data + subtract_saturating(bytes.size, STRIDE + LONGEST_PAYLOAD);
	const uint8_t *next = bytes.data + *at;
	size_t count = 0;
	uint64_t state;

	toggle_time(skimmer, low_bits);
	for (;;) {
		next = walk(skimmer->rows, next, limit, &state);
		if (state != TIME_CHANGED || low_bits == SKIM_NO_TIME)
			break;
		toggle_time(skimmer, low_bits);
		low_bits = next[-1];
		toggle_time(skimmer, low_bits);
		ticks[count++] = (struct tick){ (uint16_t)(next - bytes.data), low_bits };
	}
	toggle_time(skimmer, low_bits);

	/* Back to the header of the packet that stopped it. */
	*at = (size_t)(next - bytes.data) - (state == HEADER ? 0 : state == RARE_HEADER ? 1 : 2);
	return count;
}
