#include "order/scanner.h"

#include "order/skim.h"

/* As much as any packet, and so little that the cuts stay in the processor's cache. */
#define SLICE (4 * KIB)

static void date_restarts(struct scanner *scanner, uint32_t at, uint64_t timestamp)
{
	for (size_t i = scanner->cuts.count; i--;) {
		struct cut *restart = &scanner->cuts.items[i];

		if (restart->kind == CUT_TIME || at - restart->at >= UNDATED)
			break;
		restart->ahead = (uint16_t)(at - restart->at);
		restart->timestamp = timestamp;
	}
}

static void found_time(struct scanner *scanner, uint32_t at, uint64_t timestamp)
{
	if (!scanner->dated)
		date_restarts(scanner, at, timestamp);
	else if (timestamp == scanner->timestamp)
		return;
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
	struct scanner *scanner = self;
	uint32_t at = packet->index + (packet->has_time ? (uint32_t)packet->bytes.size : 0);

	/* Cuts must ascend and lie in the slice or just before it, whatever damage does to indexes.
	 */
	if ((int32_t)(at - scanner->earliest) < 0 || (int32_t)(scanner->scanned - at) < 0)
		return;
	if (packet->has_time)
		found_time(scanner, at, packet->time);
	else if (packet->restarts)
		found_restart(scanner, at, false); /* these protocols hold elements back */
	else
		return;
	scanner->earliest = at;
}

void scanner_init(struct scanner *scanner, const struct source_record *source)
{
	*scanner = (struct scanner){ 0 };
	if (!source_traces_instructions(source) || !source_has_timestamps(source))
		return;
	if (source_is_etm4(source)) {
		etm4_grammar_init(&scanner->grammar, source);
		scanner->skimmer = skimmer_new(&scanner->grammar);
	} else { /* cs-decode will report a refusal */
		error_free(opencsd_open_packets(&scanner->packets, source, on_packet, scanner));
	}
}

void scanner_start_chunk(struct scanner *scanner)
{
	scanner->cuts.count = 0;
	scanner->synced = scanner->dated = false;
	scanner->scanned = scanner->earliest = 0;
	scanner->base = 0;
	if (scanner->packets)
		opencsd_reset(scanner->packets, 0);
}

void scanner_free(struct scanner *scanner)
{
	vec_free(&scanner->cuts);
	free(scanner->skimmer);
	opencsd_close(scanner->packets);
}

/* Passes over the common packets; returns the offset of another, or of one near the end. */
static size_t skim(struct scanner *scanner, struct bytes bytes, size_t at)
{
	struct tick ticks[SLICE / 2];
	uint64_t high_bits = scanner->timestamp & ~UINT64_C(0x7f);

	/* A timestamp is a tick only if it is compressed against the last cut's. */
	bool ticking = scanner->dated && scanner->base == scanner->timestamp;
	size_t count = skimmer_run(scanner->skimmer, bytes, &at,
				   ticking ? scanner->timestamp & 0x7f : SKIM_NO_TIME, ticks);
	struct cut *cuts = vec_reserve(&scanner->cuts, count);

	for (size_t i = 0; i < count; i++)
		cuts[i] = (struct cut){ .at = scanner->scanned + ticks[i].at,
					.timestamp = high_bits | ticks[i].low_bits };
	scanner->cuts.count += count;
	if (count)
		scanner->base = scanner->timestamp = cuts[count - 1].timestamp;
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

static size_t scan_etm4(struct scanner *scanner, struct bytes bytes)
{
	size_t at = 0;

	while (at < bytes.size) {
		size_t left = bytes.size - at;

		if (!scanner->synced) {
			size_t skipped = etm4_find_sync(bytes.data + at, left);

			if (skipped == left)
				return at + subtract_saturating(left, ETM4_SYNC_SIZE - 1);
			at += skipped;
			scanner->synced = true;
		}
		at = skim(scanner, bytes, at);

		struct packet packet =
			etm4_packet(&scanner->grammar, bytes.data + at, bytes.size - at);

		if (!packet.size)
			break;
		inspect(scanner, packet, bytes.data + at, scanner->scanned + (uint32_t)at);
		at += packet.size;
	}
	return at;
}

static void scan_with_opencsd(struct scanner *scanner, struct bytes bytes)
{
	if (scanner->scanned - scanner->earliest > SLICE)
		scanner->earliest = scanner->scanned - (uint32_t)SLICE;
	scanner->scanned += (uint32_t)bytes.size;
	opencsd_feed(scanner->packets, bytes);
}

bool scanner_scan(struct scanner *scanner, struct bytes bytes)
{
	uint32_t start = scanner->scanned;

	bytes.size = MIN(bytes.size, SLICE);
	if (scanner->packets)
		scan_with_opencsd(scanner, bytes);
	else
		scanner->scanned +=
			(uint32_t)(scanner->skimmer ? scan_etm4(scanner, bytes) : bytes.size);
	return scanner->scanned != start;
}
