#include "split/seam.h"

/*
 * A range that began before the sync is known only to the earlier shard, so it must close within
 * the seam. One E atom may be a barrier and not a branch; this many in a row are not.
 */
#define E_ATOMS 8

#define MAX_SEAM (4 * KIB)

static bool loses_sync(enum packet_kind kind)
{
	return kind == PACKET_BAD || kind == PACKET_OVERFLOW;
}

/* The size of the seam that starts the bytes, or 0. */
static size_t measure_seam(const struct etm4_grammar *grammar, const uint8_t *bytes, size_t size)
{
	int e_atoms = 0;

	if (!etm4_clean_sync(grammar, bytes, size))
		return 0;
	for (size_t at = ETM4_SYNC_SIZE; at < MIN(size, MAX_SEAM);) {
		struct packet packet = etm4_packet(grammar, bytes + at, size - at);

		if (!packet.size || loses_sync(packet.kind) || packet.kind == PACKET_SYNC)
			break;
		if (packet.kind == PACKET_ATOMS)
			e_atoms += __builtin_popcount(etm4_atoms[bytes[at] - ETM4_FIRST_ATOMS]) - 1;
		at += packet.size;
		if (e_atoms >= E_ATOMS)
			return at;
	}
	return 0;
}

bool seam_find(struct seam_search *search, const struct source_record *source, struct bytes bytes,
	       struct seam *seam)
{
	struct etm4_grammar grammar;

	etm4_grammar_init(&grammar, source);
	for (size_t at = 0; at < bytes.size;) {
		/* A damaged packet can swallow a sync, so only one that packets lead to will do. */
		if (!search->synced) {
			at += etm4_find_sync(bytes.data + at, bytes.size - at);
			search->synced = at < bytes.size;
			at += ETM4_SYNC_SIZE;
			continue;
		}

		struct packet packet = etm4_packet(&grammar, bytes.data + at, bytes.size - at);
		size_t size = packet.kind == PACKET_SYNC
				      ? measure_seam(&grammar, bytes.data + at, bytes.size - at)
				      : 0;

		if (size) {
			*seam = (struct seam){ at, at + size };
			*search = (struct seam_search){ 0 };
			return true;
		}
		search->synced = packet.size && !loses_sync(packet.kind);
		at += MAX(packet.size, 1);
	}
	return false;
}
