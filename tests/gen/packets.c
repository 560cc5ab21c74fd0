#include "packets.h"

#include <string.h>

/* The headers of one family of address packets. Each form's Thumb header is one higher. */
struct address_headers {
	uint8_t of[ADDRESS_LONG64 + 1];
};

static const struct address_headers target_headers = { { 0, 0x90, 0x95, 0x9a, 0x9d } };
static const struct address_headers source_headers = { { 0, 0xb0, 0xb4, 0xb6, 0xb8 } };
static const struct address_headers context_headers = { { 0, 0, 0, 0x82, 0x85 } };
static const struct address_headers q_headers = { { 0, 0xa0, 0xa5, 0xaa, 0 } };

bool same_location(struct location a, struct location b)
{
	return a.address == b.address && a.thumb == b.thumb;
}

static void put_continued(struct bytes *out, uint32_t value)
{
	for (; value >= 0x80; value >>= 7)
		put_u8(out, value | 0x80);
	put_u8(out, value);
}

void packet_sync(struct encoder *encoder)
{
	put_fill(&encoder->out, 0, 11);
	put_u8(&encoder->out, 0x80);
}

void packet_info(struct encoder *encoder, struct trace_info info)
{
	struct bytes *out = &encoder->out;

	put_u8(out, 0x01);
	put_u8(out, 1 | (info.speculation_depth ? 4 : 0) | (info.cycle_threshold ? 8 : 0));
	put_u8(out, info.cycle_threshold != 0);
	if (info.speculation_depth)
		put_continued(out, info.speculation_depth);
	if (info.cycle_threshold)
		put_continued(out, info.cycle_threshold);
	memset(encoder->history, 0, sizeof(encoder->history));
	encoder->history_count = 0;
	encoder->has_timestamp = false;
	encoder->cycle_threshold = info.cycle_threshold;
}

void packet_trace_on(struct encoder *encoder)
{
	put_u8(&encoder->out, 0x04);
}

static void put_context(struct encoder *encoder, const struct context *context)
{
	put_u8(&encoder->out, context->level | context->aarch64 << 4 | !context->secure << 5 |
				      context->has_vmid << 6 | context->has_id << 7);
	if (context->has_vmid)
		put_number(&encoder->out, context->vmid, encoder->vmid_bytes);
	if (context->has_id)
		put_number(&encoder->out, context->id, encoder->context_id_bytes);
	encoder->aarch64 = context->aarch64;
}

void packet_context(struct encoder *encoder, const struct context *context)
{
	put_u8(&encoder->out, 0x81);
	put_context(encoder, context);
}

static int history_index(const struct encoder *encoder, struct location where)
{
	for (unsigned i = 0; i < encoder->history_count; i++)
		if (same_location(encoder->history[i], where))
			return (int)i;
	return -1;
}

/* The low address bits that are always zero, and so are not sent. */
static unsigned alignment_bits(struct location where)
{
	return where.thumb ? 1 : 2;
}

static enum address_form shortest_form(const struct encoder *encoder, struct location where)
{
	uint64_t changed = where.address ^ encoder->history[0].address;

	if (history_index(encoder, where) >= 0)
		return ADDRESS_MATCH;
	if (encoder->history_count && !(changed >> (15 + alignment_bits(where))))
		return ADDRESS_SHORT;
	/* A 32-bit address keeps the last one's upper half in AArch64, and clears it in AArch32. */
	if (encoder->aarch64)
		return encoder->history_count && !(changed >> 32) ? ADDRESS_LONG32 : ADDRESS_LONG64;
	return where.address >> 32 ? ADDRESS_LONG64 : ADDRESS_LONG32;
}

static void put_short_address(struct encoder *encoder, struct location where)
{
	uint64_t units = where.address >> alignment_bits(where);
	bool two_bytes = (units ^ encoder->history[0].address >> alignment_bits(where)) >> 7;

	put_u8(&encoder->out, (units & 0x7f) | two_bytes << 7);
	if (two_bytes)
		put_u8(&encoder->out, units >> 7);
}

static void put_long_address(struct bytes *out, struct location where, size_t size)
{
	put_u8(out, where.address >> alignment_bits(where) & 0x7f);
	put_u8(out, where.thumb ? where.address >> 8 : where.address >> 9 & 0x7f);
	put_number(out, where.address >> 16, size - 2);
}

static void put_address(struct encoder *encoder, const struct address_headers *headers,
			struct location where, enum address_form form)
{
	if (form == ADDRESS_SHORTEST)
		form = shortest_form(encoder, where);
	int variant = form == ADDRESS_MATCH ? history_index(encoder, where) : where.thumb;
	if (!headers->of[form] || variant < 0)
		die("this packet cannot hold %#jx in that form", (uintmax_t)where.address);

	put_u8(&encoder->out, headers->of[form] + variant);
	if (form == ADDRESS_SHORT)
		put_short_address(encoder, where);
	else if (form != ADDRESS_MATCH)
		put_long_address(&encoder->out, where, form == ADDRESS_LONG64 ? 8 : 4);

	encoder->history[2] = encoder->history[1];
	encoder->history[1] = encoder->history[0];
	encoder->history[0] = where;
	if (encoder->history_count < COUNT_OF(encoder->history))
		encoder->history_count++;
}

void packet_address(struct encoder *encoder, struct location where, enum address_form form)
{
	put_address(encoder, &target_headers, where, form);
}

void packet_source_address(struct encoder *encoder, struct location where, enum address_form form)
{
	put_address(encoder, &source_headers, where, form);
}

void packet_address_context(struct encoder *encoder, struct location where, enum address_form form,
			    const struct context *context)
{
	if (form == ADDRESS_SHORTEST)
		form = encoder->aarch64 || context->aarch64 ? ADDRESS_LONG64 : ADDRESS_LONG32;
	put_address(encoder, &context_headers, where, form);
	put_context(encoder, context);
}

/* Format 6: three or more E atoms, then one of either kind. */
static unsigned put_atom_run(struct bytes *out, uint32_t atoms, unsigned count)
{
	unsigned length = 1;

	while (length < count && length < MAX_PACKET_ATOMS && atoms >> (length - 1) & 1)
		length++;
	if (length < 4)
		return 0;
	put_u8(out, (atoms >> (length - 1) & 1 ? 0xc0 : 0xe0) + length - 4);
	return length;
}

/* Formats 5 and 4: a few fixed patterns. */
static unsigned put_atom_pattern(struct bytes *out, uint32_t atoms, unsigned count)
{
	static const struct {
		uint8_t length, atoms, header;
	} patterns[] = {
		{ 5, 0x1e, 0xf5 }, { 5, 0x00, 0xd5 }, { 5, 0x0a, 0xd6 }, { 5, 0x15, 0xd7 },
		{ 4, 0x0e, 0xdc }, { 4, 0x00, 0xdd }, { 4, 0x0a, 0xde }, { 4, 0x05, 0xdf },
	};

	for (size_t i = 0; i < COUNT_OF(patterns); i++) {
		unsigned length = patterns[i].length;

		if (length <= count && (atoms & (BIT(length) - 1)) == patterns[i].atoms) {
			put_u8(out, patterns[i].header);
			return length;
		}
	}
	return 0;
}

unsigned packet_atoms(struct encoder *encoder, uint32_t atoms, unsigned count)
{
	static const uint8_t literal_headers[] = { 0, 0xf6, 0xd8, 0xf8 };
	unsigned length = put_atom_run(&encoder->out, atoms, count);

	if (!length)
		length = put_atom_pattern(&encoder->out, atoms, count);
	if (!length) {
		length = count < 3 ? count : 3;
		put_u8(&encoder->out, literal_headers[length] | (atoms & (BIT(length) - 1)));
	}
	return length;
}

void packet_timestamp(struct encoder *encoder, uint64_t timestamp, const uint32_t *cycles)
{
	uint64_t changed = encoder->has_timestamp ? timestamp ^ encoder->timestamp : UINT64_MAX;
	unsigned shift = 0;

	put_u8(&encoder->out, cycles ? 0x03 : 0x02);
	for (; shift < 56 && changed >> (shift + 7); shift += 7)
		put_u8(&encoder->out, timestamp >> shift | 0x80);
	/* The ninth byte has no continuation bit. */
	put_u8(&encoder->out, timestamp >> shift & (shift == 56 ? 0xff : 0x7f));
	if (cycles)
		put_continued(&encoder->out, *cycles);
	encoder->timestamp = timestamp;
	encoder->has_timestamp = true;
}

void packet_cycles(struct encoder *encoder, uint32_t cycles, uint32_t commits)
{
	struct bytes *out = &encoder->out;

	if (cycles < encoder->cycle_threshold)
		die("a cycle count cannot be below the threshold, %u", encoder->cycle_threshold);
	uint32_t excess = cycles - encoder->cycle_threshold;
	if (encoder->cycles_commit || excess >= 16) {
		put_u8(out, 0x0e);
		if (encoder->cycles_commit)
			put_continued(out, commits);
		put_continued(out, excess);
	} else if (excess >= 4) {
		put_u8(out, 0x0c);
		put_u8(out, excess);
	} else {
		put_u8(out, 0x10 | excess);
	}
}

void packet_exception(struct encoder *encoder, unsigned type, bool at_target)
{
	bool extended = type >= 32;

	put_u8(&encoder->out, 0x06);
	put_u8(&encoder->out, extended << 7 | (type & 31) << 1 | (at_target ? 0x40 : 0x01));
	if (extended)
		put_u8(&encoder->out, type >> 5);
}

void packet_q(struct encoder *encoder, uint32_t count, const struct location *where)
{
	if (where)
		put_address(encoder, &q_headers, *where, ADDRESS_SHORTEST);
	else
		put_u8(&encoder->out, 0xac);
	put_continued(&encoder->out, count);
}

void packet_commit(struct encoder *encoder, uint32_t count)
{
	put_u8(&encoder->out, 0x2d);
	put_continued(&encoder->out, count);
}

void packet_cancel(struct encoder *encoder, uint32_t count, bool mispredict)
{
	put_u8(&encoder->out, 0x2e | mispredict);
	put_continued(&encoder->out, count);
}
