#include "etm/etm4.h"

#include "etm/opencsd.h"

/* OpenCSD sets no limit on a field's continuation bytes; a bound keeps rescans linear. */
#define MAX_PACKET_SIZE 4096

/* Hardware sends a sync's context and address within a few packets. */
#define MAX_SYNC_PACKETS 16

#define FIRST_OPENCSD_WITH_INSTRUMENTATION 0x010400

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
	bool instrumentation = ete && (version & 0xf) >= 3 &&
			       opencsd_version_number() >= FIRST_OPENCSD_WITH_INSTRUMENTATION;
	const struct {
		uint8_t first, last, kind;
		bool exists;
	} headers[] = {
		{ 0x00, 0x00, PACKET_SYNC, true },
		{ 0x01, 0x01, PACKET_INFO, true },
		{ 0x02, 0x03, PACKET_TIMESTAMP, true },
		{ 0x04, 0x04, PACKET_TRACE_ON, true },
		{ 0x05, 0x05, PACKET_OTHER, v8m && version >= 0x42 },
		{ 0x06, 0x06, PACKET_EXCEPTION, true },
		{ 0x07, 0x07, PACKET_EXCEPTION_RETURN, !ete },
		{ 0x09, 0x09, PACKET_OTHER, instrumentation },
		{ 0x0a, 0x0b, PACKET_OTHER, ete },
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
		{ 0xb0, 0xb2, PACKET_OTHER, ete },
		{ 0xb4, 0xb9, PACKET_OTHER, ete },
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
		.is_ete = version >= 0x50,
	};
	classify(grammar, source);
}

/* Measures a packet. Past the end it sees zeros, which end every field, and keeps counting. */
struct ruler {
	const uint8_t *bytes;
	size_t size, at;
};

static uint8_t take(struct ruler *ruler)
{
	return ruler->at++ < ruler->size ? ruler->bytes[ruler->at - 1] : 0;
}

static void take_continued(struct ruler *ruler, size_t most)
{
	while (most-- && take(ruler) & 0x80)
		continue;
}

static enum packet_kind measure_extension(struct ruler *ruler)
{
	uint8_t byte = take(ruler);

	if (byte)
		return byte == 0x03 ? PACKET_DISCARD : byte == 0x05 ? PACKET_OVERFLOW : PACKET_BAD;
	while (!byte && ruler->at < ETM4_SYNC_SIZE)
		byte = take(ruler);
	return byte == 0x80 && ruler->at == ETM4_SYNC_SIZE ? PACKET_SYNC : PACKET_BAD;
}

static void measure_info(struct ruler *ruler)
{
	uint8_t sections = take(ruler);

	if (sections & 0x80)
		take_continued(ruler, MAX_PACKET_SIZE);
	for (int i = __builtin_popcount(sections & 0x1f); i; i--)
		take_continued(ruler, MAX_PACKET_SIZE);
}

static void measure_cycles(const struct etm4_grammar *grammar, struct ruler *ruler, uint8_t header)
{
	if (header <= 0x0d)
		take(ruler);
	if ((header == 0x0e || header == 0x0f) && grammar->cycles_commit)
		take_continued(ruler, MAX_PACKET_SIZE);
	if (header == 0x0e)
		take_continued(ruler, MAX_PACKET_SIZE);
}

static void measure_context(const struct etm4_grammar *grammar, struct ruler *ruler, bool alone)
{
	uint8_t info = take(ruler);
	size_t ids = (info & 0x40 ? grammar->vmid_size : 0u) +
		     (info & 0x80 ? grammar->context_id_size : 0u);

	/* OpenCSD takes a byte for IDs that the trace unit does not have. */
	ruler->at += alone && info & 0xc0 && !ids ? 1 : ids;
}

/* ETE's reset and transaction failure carry an unknown address, in one byte. */
static enum packet_kind measure_exception(const struct etm4_grammar *grammar, struct ruler *ruler)
{
	uint8_t info = take(ruler), type = info >> 1 & 0x1f;
	bool addressless = grammar->is_ete && (type == 0 || type == 0x18);

	if (info & 0x80 || addressless)
		take(ruler);
	return addressless ? PACKET_OTHER : PACKET_EXCEPTION;
}

/* The packets that no kind's rule covers. */
static void measure_by_header(struct ruler *ruler, uint8_t header)
{
	switch (header) {
	case 0xa5 ... 0xa6:
	case 0xb4 ... 0xb5:
		take_continued(ruler, 2);
		break;
	case 0xaa ... 0xab:
	case 0xb6 ... 0xb7:
		ruler->at += 4;
		break;
	case 0xb8 ... 0xb9:
		ruler->at += 8;
		break;
	case 0x09:
		ruler->at += 9;
		break;
	default:
		break;
	}
	if ((header >= 0x2d && header <= 0x2f) || (header >= 0xa0 && header <= 0xac))
		take_continued(ruler, MAX_PACKET_SIZE);
}

static enum packet_kind measure(const struct etm4_grammar *grammar, struct ruler *ruler)
{
	uint8_t header = take(ruler);
	enum packet_kind kind = grammar->kinds[header];

	switch (kind) {
	case PACKET_SYNC:
		return measure_extension(ruler);
	case PACKET_EXCEPTION:
		return measure_exception(grammar, ruler);
	case PACKET_INFO:
		measure_info(ruler);
		break;
	case PACKET_TIMESTAMP:
		take_continued(ruler, 9);
		if (header & 1)
			take_continued(ruler, MAX_PACKET_SIZE);
		break;
	case PACKET_CYCLES:
		measure_cycles(grammar, ruler, header);
		break;
	case PACKET_ADDRESS_SHORT:
		take_continued(ruler, 2);
		break;
	case PACKET_ADDRESS_32:
		ruler->at += 4;
		break;
	case PACKET_ADDRESS_64:
		ruler->at += 8;
		break;
	case PACKET_ADDRESS_CONTEXT:
		ruler->at += header >= 0x85 ? 8 : 4;
		measure_context(grammar, ruler, false);
		break;
	case PACKET_CONTEXT:
		if (header & 1)
			measure_context(grammar, ruler, true);
		break;
	case PACKET_SPECULATION:
	case PACKET_Q:
	case PACKET_OTHER:
		measure_by_header(ruler, header);
		break;
	default:
		break;
	}
	return kind;
}

struct packet etm4_packet(const struct etm4_grammar *grammar, const uint8_t *bytes, size_t size)
{
	struct ruler ruler = { bytes, MIN(size, MAX_PACKET_SIZE), 0 };
	enum packet_kind kind = measure(grammar, &ruler);

	if (ruler.at <= ruler.size)
		return (struct packet){ kind, (uint32_t)ruler.at };
	return (struct packet){ PACKET_BAD, size < MAX_PACKET_SIZE ? 0 : MAX_PACKET_SIZE };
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
		case PACKET_ADDRESS_MATCH ... PACKET_ADDRESS_64:
		case PACKET_ADDRESS_CONTEXT:
			/* A second address depends on the context before the sync. */
			if (has_address && !has_context)
				return 0;
			has_address = true;
			has_context |= packet.kind == PACKET_ADDRESS_CONTEXT;
			break;
		case PACKET_TIMESTAMP ... PACKET_TRACE_ON:
		case PACKET_EVENT:
			break;
		default:
			return 0;
		}
		at += packet.size;
	}
	return 0;
}
