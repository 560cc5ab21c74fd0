#include "order/scanner.h"

#define TOP_BITS UINT64_C(0x8080808080808080)

static inline void found_time(struct scanner *scanner, uint32_t at, uint64_t timestamp)
{
	if (scanner->dated && timestamp == scanner->timestamp)
		return;
	for (size_t i = scanner->cuts.count; !scanner->dated && i--;) {
		struct cut *restart = &scanner->cuts.items[i];

		if (restart->kind == CUT_TIME || at - restart->at >= UNDATED)
			break;
		restart->ahead = (uint16_t)(at - restart->at);
		restart->timestamp = timestamp;
	}
	vec_push(&scanner->cuts,
		 (struct cut){ .at = at, .kind = CUT_TIME, .timestamp = timestamp });
	scanner->timestamp = timestamp;
	scanner->dated = true;
}

static void found_restart(struct scanner *scanner, uint32_t at, bool by_design)
{
	vec_push(&scanner->cuts, (struct cut){ .at = at,
					       .kind = by_design ? CUT_PAUSE : CUT_LOSS,
					       .ahead = UNDATED });
	scanner->dated = false;
}

static void on_packet(void *self, const struct opencsd_packet *packet)
{
	if (packet->has_time)
		found_time(self, packet->index + (uint32_t)packet->bytes.size, packet->time);
	else if (packet->restarts)
		found_restart(self, packet->index, false); /* these protocols hold elements back */
}

void scanner_init(struct scanner *scanner, const struct source_record *source)
{
	*scanner = (struct scanner){ 0 };
	if (!source_traces_instructions(source) || !source_has_timestamps(source))
		return;
	if (source_is_etm4(source))
		etm4_grammar_init(&scanner->grammar, source);
	else /* cs-decode will report a refusal */
		error_free(opencsd_open_packets(&scanner->packets, source, on_packet, scanner));
	scanner->active = source_is_etm4(source) || scanner->packets;
}

void scanner_start_chunk(struct scanner *scanner)
{
	scanner->cuts.count = 0;
	scanner->synced = scanner->dated = false;
	scanner->scanned = 0;
	scanner->base = 0;
	if (scanner->packets)
		opencsd_reset(scanner->packets, 0);
}

void scanner_free(struct scanner *scanner)
{
	vec_free(&scanner->cuts);
	opencsd_close(scanner->packets);
}

/* Passes over atoms, addresses and plain timestamps; stops at another packet, or near the end. */
static size_t skim(struct scanner *scanner, const uint8_t *bytes, size_t at, size_t size,
		   uint32_t offset)
{
	/* Three bytes stand for a short address whose second byte continues. */
	static const uint8_t sizes[256] = {
		[0x10 ... 0x1f] = 1, [0x90 ... 0x92] = 1, [0x95 ... 0x96] = 2,
		[0x9a ... 0x9b] = 5, [0x9d ... 0x9e] = 9,
	};

	while (at + 8 + ETM4_SLACK <= size) {
		uint64_t word = load64(bytes + at), not_atoms = ~(word & word << 1) & TOP_BITS;

		if (!not_atoms) {
			at += 8;
			continue;
		}
		at += (unsigned)__builtin_ctzll(not_atoms) / 8;

		unsigned packet_size = sizes[bytes[at]];

		if (packet_size) {
			at += packet_size + (packet_size == 2 ? bytes[at + 1] >> 7 : 0u);
		} else if (bytes[at] == 0x02 && bytes[at + 1] < 0x80) {
			scanner->base = (scanner->base & ~UINT64_C(0x7f)) | bytes[at + 1];
			at += 2;
			found_time(scanner, offset + (uint32_t)at, scanner->base);
		} else {
			break;
		}
	}
	return at;
}

static void inspect(struct scanner *scanner, struct packet packet, const uint8_t *bytes,
		    uint32_t at)
{
	switch (packet.kind) {
	case PACKET_TIMESTAMP:
		scanner->base = etm4_timestamp(bytes, scanner->base);
		found_time(scanner, at + packet.size, scanner->base);
		break;
	case PACKET_INFO:
		scanner->base = 0;
		break;
	case PACKET_TRACE_ON:
		found_restart(scanner, at, true);
		break;
	case PACKET_OVERFLOW:
	case PACKET_BAD:
		found_restart(scanner, at + packet.size, false);
		scanner->synced = false;
		break;
	default:
		break;
	}
}

static size_t scan_etm4(struct scanner *scanner, struct bytes window, size_t at, uint32_t offset)
{
	while (at < window.size) {
		size_t left = window.size - at;

		if (!scanner->synced) {
			size_t skipped = etm4_find_sync(window.data + at, left);

			if (skipped == left)
				return at + subtract_saturating(left, ETM4_SYNC_SIZE - 1);
			at += skipped;
			scanner->synced = true;
		}
		at = skim(scanner, window.data, at, window.size, offset);

		struct packet packet =
			etm4_packet(&scanner->grammar, window.data + at, window.size - at);

		if (!packet.size)
			break;
		inspect(scanner, packet, window.data + at, offset + (uint32_t)at);
		at += packet.size;
	}
	return at;
}

void scanner_scan(struct scanner *scanner, struct bytes window, uint32_t offset)
{
	size_t at = scanner->scanned - offset;

	if (scanner->packets)
		opencsd_feed(scanner->packets,
			     (struct bytes){ window.data + at, window.size - at });
	at = scanner->active && !scanner->packets ? scan_etm4(scanner, window, at, offset)
						  : window.size;
	scanner->scanned = offset + (uint32_t)at;
}
