#include "etm/etm4.h"

#define ATOMS(count, pattern) (1u << (count) | (pattern))

/* Format 6: three or more E atoms, and then one of either kind. */
#define RUN(n, last) ATOMS((n) + 4, ((8u << (n)) - 1) | (last) << ((n) + 3))
#define RUNS_7(n, last)                                                                            \
	RUN(n, last), RUN((n) + 1, last), RUN((n) + 2, last), RUN((n) + 3, last),                  \
		RUN((n) + 4, last), RUN((n) + 5, last), RUN((n) + 6, last)
#define RUNS(last) RUNS_7(0, last), RUNS_7(7, last), RUNS_7(14, last)

/* clang-format off */
const uint32_t etm4_atoms[256 - ETM4_FIRST_ATOMS] = {
	/* 0xc0 */ RUNS(1u),
	/* 0xd5 */ ATOMS(5, 0x00), ATOMS(5, 0x0a), ATOMS(5, 0x15),
	/* 0xd8 */ ATOMS(2, 0), ATOMS(2, 1), ATOMS(2, 2), ATOMS(2, 3),
	/* 0xdc */ ATOMS(4, 0xe), ATOMS(4, 0x0), ATOMS(4, 0xa), ATOMS(4, 0x5),
	/* 0xe0 */ RUNS(0u),
	/* 0xf5 */ ATOMS(5, 0x1e),
	/* 0xf6 */ ATOMS(1, 0), ATOMS(1, 1),
	/* 0xf8 */ ATOMS(3, 0), ATOMS(3, 1), ATOMS(3, 2), ATOMS(3, 3),
	/* 0xfc */ ATOMS(3, 4), ATOMS(3, 5), ATOMS(3, 6), ATOMS(3, 7),
};
/* clang-format on */

/* Seven bits a byte, lowest first, in at most `most` bytes. */
static uint32_t take_continued(const uint8_t **at, unsigned most)
{
	uint32_t value = 0;

	for (unsigned i = 0; i < most; i++) {
		uint8_t byte = *(*at)++;

		value |= (byte & 0x7fu) << 7 * i;
		if (!(byte & 0x80))
			break;
	}
	return value;
}

static uint64_t short_address(const uint8_t *field, unsigned set, uint64_t previous)
{
	unsigned shift = 2 - set, width = field[0] & 0x80 ? 15 : 7;
	uint64_t bits = (field[0] & 0x7fu) | (width > 7 ? (unsigned)field[1] << 7 : 0);

	return (previous >> (width + shift) << width | bits) << shift;
}

static uint64_t long_address(const uint8_t *field, unsigned set, size_t size, uint64_t upper_half)
{
	uint64_t whole = size == 8 ? load64(field) : upper_half | load32(field);
	uint64_t low = set ? (whole & 0x7f) << 1 | (whole & 0xff00)
			   : (whole & 0x7f) << 2 | (whole & 0x7f00) << 1;

	return (whole & ~UINT64_C(0xffff)) | low;
}

uint64_t etm4_address(struct address_history *history, const uint8_t *packet)
{
	uint8_t header = packet[0];
	unsigned set = header == 0x83 || header == 0x86 || header == 0x96 || header == 0x9b ||
		       header == 0x9e;
	uint64_t previous = history->entries[0];
	uint64_t upper_half = history->is_64_bit ? previous >> 32 << 32 : 0;

	switch (header) {
	case 0x90 ... 0x92:
		return etm4_push_address(history, history->entries[header & 3]);
	case 0x95 ... 0x96:
		return etm4_push_address(history, short_address(packet + 1, set, previous) | set);
	case 0x82 ... 0x83:
	case 0x9a ... 0x9b:
		return etm4_push_address(history,
					 long_address(packet + 1, set, 4, upper_half) | set);
	default:
		return etm4_push_address(history, long_address(packet + 1, set, 8, 0) | set);
	}
}

bool etm4_context(const struct etm4_grammar *grammar, const uint8_t *packet,
		  struct trace_context *context)
{
	if (packet[0] == 0x80)
		return false;

	const uint8_t *at = packet + (packet[0] == 0x81 ? 1 : packet[0] < 0x85 ? 5 : 9);
	uint8_t info = *at++;
	bool non_secure = info & 0x20, realm_or_root = info & 0x08;

	*context = (struct trace_context){
		.state = (uint8_t)(CONTEXT_LEVEL_KNOWN | (info & CONTEXT_LEVEL) |
				   (!non_secure	    ? CONTEXT_SECURE
				    : realm_or_root ? CONTEXT_REALM
						    : 0)),
		.is_64_bit = info & 0x10,
		.has_vmid = info & 0x40 && grammar->vmid_size,
		.has_context_id = info & 0x80 && grammar->context_id_size,
	};
	if (context->has_vmid) {
		memcpy(&context->vmid, at, grammar->vmid_size);
		at += grammar->vmid_size;
	}
	if (context->has_context_id)
		context->context_id = load32(at);
	return true;
}

uint64_t etm4_timestamp(const uint8_t *packet, uint64_t previous)
{
	uint64_t bits = 0;

	for (unsigned i = 0; i < 8; i++) {
		bits |= (uint64_t)(packet[1 + i] & 0x7f) << 7 * i;
		if (!(packet[1 + i] & 0x80))
			return previous >> 7 * (i + 1) << 7 * (i + 1) | bits;
	}
	return bits | (uint64_t)packet[9] << 56;
}

uint32_t etm4_cycles(const struct etm4_grammar *grammar, const uint8_t *packet, uint32_t threshold)
{
	const uint8_t *at = packet + 1;

	if (packet[0] >= 0x10)
		return threshold + (packet[0] & 3);
	if (packet[0] <= 0x0d)
		return threshold + (packet[1] & 0xf);
	if (packet[0] == 0x0f)
		return 0; /* the count is unknown */
	if (grammar->cycles_commit)
		take_continued(&at, 5);
	return threshold + take_continued(&at, 3);
}

struct trace_info etm4_info(const uint8_t *packet)
{
	const uint8_t *at = packet + 1;
	uint32_t sections[4] = { 0 };

	while (*at++ & 0x80)
		continue;
	for (unsigned i = 0; i < ARRAY_SIZE(sections); i++)
		if (packet[1] >> i & 1)
			sections[i] = take_continued(&at, 5);
	return (struct trace_info){ sections[0], sections[2], sections[3] };
}

struct trace_exception etm4_exception(const uint8_t *packet)
{
	unsigned high = packet[1] & 0x80 ? packet[2] & 0x1f : 0;

	return (struct trace_exception){ .number = (uint16_t)(high << 5 | (packet[1] >> 1 & 0x1f)),
					 .at_branch_target = (packet[1] & 0x41) == 0x40 };
}
