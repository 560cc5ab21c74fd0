#include "etm/etm4.h"

/* Hardware sends a sync's context and address within a few packets. */
#define MAX_SYNC_PACKETS 16

#define INFO_IN_TRANSACTION (1u << 6)

/* ETE's numbers for the exceptions whose address is unknown, and takes one byte. */
#define ETE_RESET 0x00
#define ETE_TRANSACTION_FAILURE 0x18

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

unsigned etm4_version(const struct source_record *source)
{
	if (source->protocol == PROTOCOL_ETE)
		return (source->devarch >> 8 & 0xf0) | (source->devarch >> 16 & 0xf);
	return source->idr1 >> 4 & 0xff;
}

static void classify(struct etm4_grammar *grammar, const struct source_record *source)
{
	unsigned version = etm4_version(source);
	bool ete = grammar->is_ete, q = source->idr0 >> 15 & 3;
	bool v8m = source->profile == PROFILE_M && source->arch != CORE_V7;
	const struct {
		uint8_t first, last, kind;
		bool exists;
	} headers[] = {
		{ 0x00, 0x00, PACKET_SYNC, true },
		{ 0x01, 0x01, PACKET_INFO, true },
		{ 0x02, 0x03, PACKET_TIMESTAMP, true },
		{ 0x04, 0x04, PACKET_TRACE_ON, true },
		{ 0x05, 0x05, PACKET_FUNCTION_RETURN, v8m && version >= 0x42 },
		{ 0x06, 0x06, PACKET_EXCEPTION, true },
		{ 0x07, 0x07, PACKET_EXCEPTION_RETURN, !ete },
		{ 0x09, 0x09, PACKET_INSTRUMENTATION, version >= 0x53 },
		{ 0x0a, 0x0b, PACKET_TRANSACTION, ete },
		{ 0x0c, 0x1f, PACKET_CYCLES, true },
		{ 0x2d, 0x3f, PACKET_SPECULATION, true },
		{ 0x70, 0x70, PACKET_IGNORE, version >= 0x43 },
		{ 0x71, 0x7f, PACKET_EVENT, true },
		{ 0x80, 0x81, PACKET_CONTEXT, true },
		{ 0x82, 0x83, PACKET_ADDRESS_CONTEXT, true },
		{ 0x85, 0x86, PACKET_ADDRESS_CONTEXT, true },
		{ 0x88, 0x88, PACKET_IGNORE, version >= 0x46 },
		{ 0x90, 0x92, PACKET_ADDRESS_MATCH, true },
		{ 0x95, 0x96, PACKET_ADDRESS_SHORT, true },
		{ 0x9a, 0x9b, PACKET_ADDRESS_32, true },
		{ 0x9d, 0x9e, PACKET_ADDRESS_64, true },
		{ 0xa0, 0xa2, PACKET_Q, q },
		{ 0xa5, 0xa6, PACKET_Q, q },
		{ 0xaa, 0xac, PACKET_Q, q },
		{ 0xaf, 0xaf, PACKET_Q, q },
		{ 0xb0, 0xb2, PACKET_SOURCE_ADDRESS, ete },
		{ 0xb4, 0xb9, PACKET_SOURCE_ADDRESS, ete },
		{ ETM4_FIRST_ATOMS, 0xff, PACKET_ATOMS, true },
	};

	for (size_t i = 0; i < ARRAY_SIZE(headers); i++)
		if (headers[i].exists)
			memset(grammar->kinds + headers[i].first, headers[i].kind,
			       headers[i].last - headers[i].first + 1u);
}

void etm4_grammar_init(struct etm4_grammar *grammar, const struct source_record *source)
{
	unsigned version = etm4_version(source), vmid_size = source->idr2 >> 10 & 0x1f;
	bool has_vmid = vmid_size == 1 || (version > 0x40 && (vmid_size == 2 || vmid_size == 4));

	*grammar = (struct etm4_grammar){
		.vmid_size = (uint8_t)(has_vmid ? vmid_size : 0),
		.context_id_size = (source->idr2 >> 5 & 0x1f) == 4 ? 4 : 0,
		.cycles_commit = !(source->idr0 >> 29 & source->idr0 >> 7 & 1),
		.transaction_is_p0 = !(source->idr0 >> 30 & 1),
		.is_ete = version >= 0x50,
		.is_m_profile = source->profile == PROFILE_M,
		.max_depth = source->idr8,
	};
	classify(grammar, source);
}

/* A place in a packet. Past the end it reads zeros, which end every field, and keeps counting. */
struct packet_cursor {
	const uint8_t *bytes;
	size_t size, at;
	bool malformed; /* a field broke the protocol's rules */
};

static uint8_t take(struct packet_cursor *cursor)
{
	return cursor->at++ < cursor->size ? cursor->bytes[cursor->at - 1] : 0;
}

static uint64_t take_fixed(struct packet_cursor *cursor, size_t size)
{
	uint64_t value = 0;

	if (cursor->at + size <= cursor->size)
		memcpy(&value, cursor->bytes + cursor->at, size);
	cursor->at += size;
	return value;
}

/* Seven bits a byte, lowest first, in at most `most` bytes. */
static uint32_t take_continued(struct packet_cursor *cursor, unsigned most)
{
	uint32_t value = 0;

	for (unsigned i = 0; i < most; i++) {
		uint8_t byte = take(cursor);

		value |= (byte & 0x7fu) << 7 * i;
		if (!(byte & 0x80))
			return value;
	}
	cursor->malformed = true;
	return value;
}

static uint64_t take_short_address(struct packet_cursor *cursor, uint64_t previous, unsigned set)
{
	uint8_t first = take(cursor);
	unsigned shift = 2 - set, width = first & 0x80 ? 15 : 7;
	uint64_t bits = (first & 0x7fu) | (width > 7 ? (unsigned)take(cursor) << 7 : 0);

	return (previous >> (width + shift) << width | bits) << shift | set;
}

/* `field` is as the packet has it, below any upper half that the packet leaves out. */
static uint64_t long_address(uint64_t field, unsigned set)
{
	uint64_t low = set ? (field & 0x7f) << 1 | (field & 0xff00)
			   : (field & 0x7f) << 2 | (field & 0x7f00) << 1;

	return (field & ~UINT64_C(0xffff)) | low | set;
}

/* Address, Q and source address packets share their forms. Set 1 has the header after set 0's. */
static uint64_t take_address(struct packet_cursor *cursor, struct address_history *history,
			     uint8_t header)
{
	uint64_t previous = history->entries[0], address;
	uint64_t upper_half = history->is_64_bit ? previous >> 32 << 32 : 0;

	switch (header) {
	case 0x90 ... 0x92:
	case 0xa0 ... 0xa2:
	case 0xb0 ... 0xb2:
		address = history->entries[header & 3];
		break;
	case 0x95 ... 0x96:
	case 0xa5 ... 0xa6:
	case 0xb4 ... 0xb5:
		address = take_short_address(cursor, previous, (header & 1) == (header >= 0xb4));
		break;
	case 0x82 ... 0x83:
	case 0x9a ... 0x9b:
	case 0xaa ... 0xab:
	case 0xb6 ... 0xb7:
		address = long_address(upper_half | take_fixed(cursor, 4), header & 1);
		break;
	default:
		address = long_address(take_fixed(cursor, 8), (header & 1) == (header >= 0xb8));
	}
	return etm4_push_address(history, address);
}

static void take_context(const struct etm4_grammar *grammar, struct packet_cursor *cursor,
			 struct trace_context *context)
{
	uint8_t info = take(cursor);
	bool non_secure = info & 0x20, realm_or_root = info & 0x08;
	unsigned security = !non_secure ? CONTEXT_SECURE : realm_or_root ? CONTEXT_REALM : 0;

	context->state = (uint8_t)(CONTEXT_LEVEL_KNOWN | (info & CONTEXT_LEVEL) | security);
	context->is_64_bit = info & 0x10;
	context->has_vmid = info & 0x40 && grammar->vmid_size;
	context->has_context_id = info & 0x80 && grammar->context_id_size;
	for (unsigned i = 0; context->has_vmid && i < grammar->vmid_size; i++)
		context->vmid |= (uint32_t)take(cursor) << 8 * i;
	if (context->has_context_id)
		context->context_id = (uint32_t)take_fixed(cursor, 4);

	/* An ID that the unit cannot trace means damage, or the wrong TRCIDR2. */
	cursor->malformed |= info & 0xc0 && !context->has_vmid && !context->has_context_id;
}

static enum packet_kind take_extension(struct packet_cursor *cursor)
{
	uint8_t byte = take(cursor);

	if (byte)
		return byte == 0x03 ? PACKET_DISCARD : byte == 0x05 ? PACKET_OVERFLOW : PACKET_BAD;
	while (!byte && cursor->at < ETM4_SYNC_SIZE)
		byte = take(cursor);
	return byte == 0x80 && cursor->at == ETM4_SYNC_SIZE ? PACKET_SYNC : PACKET_BAD;
}

static void take_info(struct packet_cursor *cursor, struct etm4_parser *parser,
		      struct packet_fields *fields)
{
	uint32_t present = take_continued(cursor, 5), sections[5] = { 0 };

	for (unsigned i = 0; i < ARRAY_SIZE(sections); i++)
		if (present >> i & 1)
			sections[i] = take_continued(cursor, 5);
	fields->in_transaction = sections[0] & INFO_IN_TRANSACTION;
	fields->number = sections[2];
	parser->cycle_threshold = sections[3];
	memset(parser->history.entries, 0, sizeof(parser->history.entries));
}

static void take_timestamp(struct packet_cursor *cursor, uint8_t header)
{
	for (unsigned i = 0; i < 9 && take(cursor) & 0x80; i++)
		continue;
	if (header & 1)
		take_continued(cursor, 3);
}

static void take_cycles(const struct etm4_grammar *grammar, struct packet_cursor *cursor,
			uint32_t threshold, struct packet_fields *fields)
{
	uint8_t header = cursor->bytes[0];
	uint32_t commit;

	if (header >= 0x10) {
		commit = (header >> 2 & 3u) + 1;
		fields->number = threshold + (header & 3);
	} else if (header <= 0x0d) {
		uint8_t byte = take(cursor);

		commit = (byte >> 4) + (header & 1 ? grammar->max_depth - 15 : 1);
		fields->number = threshold + (byte & 0xf);
	} else {
		commit = grammar->cycles_commit ? take_continued(cursor, 5) : 0;
		fields->number =
			header & 1 ? 0 /* unknown */ : threshold + take_continued(cursor, 3);
	}
	fields->commit = grammar->cycles_commit ? commit : 0;
}

static void take_exception(const struct etm4_grammar *grammar, struct packet_cursor *cursor,
			   struct address_history *history, struct packet_fields *fields)
{
	uint8_t info = take(cursor), type = info >> 1 & 0x1f;
	bool addressless =
		grammar->is_ete && (type == ETE_RESET || type == ETE_TRANSACTION_FAILURE);
	uint8_t more = info & 0x80 || addressless ? take(cursor) : 0;

	fields->number = (info & 0x80 ? (more & 0x1fu) << 5 : 0) | type;
	fields->at_branch_target = (info & 0x41) == 0x40;
	fields->is_p0 = true;
	if (!addressless || fields->number != type)
		return;
	fields->has_address = true;
	fields->address = etm4_push_address(history, 0);
	if (type == ETE_TRANSACTION_FAILURE)
		*fields = (struct packet_fields){ .kind = PACKET_TRANSACTION,
						  .number = TRANSACTION_FAIL,
						  .atoms = NO_ATOMS };
}

static void take_speculation(struct packet_cursor *cursor, uint8_t header,
			     struct packet_fields *fields)
{
	static const uint8_t atoms[] = { NO_ATOMS, ATOMS(1, 1), ATOMS(2, 3), ATOMS(1, 0) };

	fields->mispredict = header >= 0x2f;
	if (header == 0x2d) {
		fields->commit = take_continued(cursor, 5);
	} else if (header < 0x30) {
		fields->cancel = take_continued(cursor, 5);
	} else {
		fields->atoms = atoms[header & (header < 0x38 ? 3 : 1)];
		fields->cancel = header < 0x38 ? header >= 0x34 : (header >> 1 & 3u) + 2;
	}
}

static void take_packet(const struct etm4_grammar *grammar, struct packet_cursor *cursor,
			struct etm4_parser *parser, struct packet_fields *fields)
{
	uint8_t header = take(cursor);

	*fields = (struct packet_fields){ .kind = grammar->kinds[header], .atoms = NO_ATOMS };
	switch (fields->kind) {
	case PACKET_ATOMS:
		fields->atoms = etm4_atoms[header % ARRAY_SIZE(etm4_atoms)];
		break;
	case PACKET_ADDRESS_MATCH ... PACKET_CONTEXT:
	case PACKET_Q:
	case PACKET_SOURCE_ADDRESS:
		fields->is_p0 = header >= 0xa0;
		fields->has_address = header > 0x81 && header != 0xac && header != 0xaf;
		fields->has_context = header > 0x80 && header <= 0x86;
		if (fields->has_address)
			fields->address = take_address(cursor, &parser->history, header);
		if (fields->has_context) {
			take_context(grammar, cursor, &fields->context);
			parser->history.is_64_bit = fields->context.is_64_bit;
		}
		if (fields->kind == PACKET_Q && header != 0xaf)
			fields->number = take_continued(cursor, 5);
		break;
	case PACKET_TIMESTAMP:
		take_timestamp(cursor, header);
		break;
	case PACKET_CYCLES:
		take_cycles(grammar, cursor, parser->cycle_threshold, fields);
		break;
	case PACKET_SYNC:
		fields->kind = take_extension(cursor);
		break;
	case PACKET_INFO:
		take_info(cursor, parser, fields);
		break;
	case PACKET_EVENT:
		fields->number = header & 0xf;
		break;
	case PACKET_INSTRUMENTATION:
		cursor->at += 9;
		break;
	case PACKET_EXCEPTION:
		take_exception(grammar, cursor, &parser->history, fields);
		break;
	case PACKET_EXCEPTION_RETURN:
	case PACKET_FUNCTION_RETURN:
		/* Correction, until 1.8.3 (pull request 90): Armv8-M counts both too. */
		fields->is_p0 = grammar->is_m_profile;
		break;
	case PACKET_SPECULATION:
		take_speculation(cursor, header, fields);
		break;
	case PACKET_TRANSACTION:
		fields->number = header & 1 ? TRANSACTION_COMMIT : TRANSACTION_START;
		fields->is_p0 = !(header & 1) && grammar->transaction_is_p0;
		break;
	default:
		break;
	}
	if (cursor->malformed)
		fields->kind = PACKET_BAD;
}

__attribute__((flatten)) uint32_t etm4_parse(const struct etm4_grammar *grammar,
					     struct etm4_parser *parser, struct bytes bytes,
					     struct packet_fields *fields)
{
	struct packet_cursor cursor = { .bytes = bytes.data, .size = bytes.size };
	struct etm4_parser after = *parser;

	take_packet(grammar, &cursor, &after, fields);
	if (cursor.at > bytes.size)
		return 0;
	*parser = after;
	return (uint32_t)cursor.at;
}

/* Flattened, so that the compiler leaves out the work on the fields. */
__attribute__((flatten)) struct packet etm4_packet(const struct etm4_grammar *grammar,
						   const uint8_t *bytes, size_t size)
{
	struct packet_fields fields;
	uint32_t used =
		etm4_parse(grammar, &ETM4_PARSER_AT_SYNC, (struct bytes){ bytes, size }, &fields);

	return (struct packet){ used ? fields.kind : PACKET_BAD, used };
}

uint64_t etm4_address(struct address_history *history, const uint8_t *packet)
{
	return take_address(&(struct packet_cursor){ .bytes = packet, .size = ETM4_SLACK, .at = 1 },
			    history, packet[0]);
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

size_t etm4_find_sync(const uint8_t *bytes, size_t size)
{
	static const uint8_t sync[ETM4_SYNC_SIZE] = { [ETM4_SYNC_SIZE - 1] = 0x80 };
	const uint8_t *found = size ? memmem(bytes, size, sync, sizeof(sync)) : NULL;

	return found ? (size_t)(found - bytes) : size;
}

size_t etm4_clean_sync(const struct etm4_grammar *grammar, const uint8_t *bytes, size_t size)
{
	bool has_context = false, has_address = false;

	for (size_t at = 0, i = 0; at < size && i < MAX_SYNC_PACKETS; i++) {
		struct packet packet = etm4_packet(grammar, bytes + at, size - at);

		if ((i == 0) != (packet.kind == PACKET_SYNC) ||
		    (i == 1) != (packet.kind == PACKET_INFO))
			return 0;
		switch (packet.kind) {
		case PACKET_ATOMS:
			return has_context && has_address ? at + 1 : 0;
		case PACKET_CONTEXT:
			has_context |= bytes[at] & 1;
			break;
		case PACKET_ADDRESS_MATCH ... PACKET_ADDRESS_CONTEXT:
			/* A second address depends on the context before the sync. */
			if (has_address && !has_context)
				return 0;
			has_address = true;
			has_context |= packet.kind == PACKET_ADDRESS_CONTEXT;
			break;
		case PACKET_TIMESTAMP ... PACKET_INSTRUMENTATION:
			break;
		default:
			return 0;
		}
		at += packet.size;
	}
	return 0;
}
