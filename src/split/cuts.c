#include "split/cuts.h"

#include "etm/etm4.h"

/*
 * A range that began before the sync is known only to the earlier shard, so it must close within
 * the overlap. One E atom may be a barrier and not a branch; this many in a row are not.
 */
#define E_ATOMS 8

#define MAX_OVERLAP (4 * KIB)

struct thread_queue {
	int32_t id;
	bool lags;
};

void cut_safety_init(struct cut_safety *safety)
{
	*safety = (struct cut_safety){ .queues = TABLE(struct thread_queue, id) };
}

void cut_safety_free(struct cut_safety *safety)
{
	table_free(&safety->queues);
}

void cut_safety_add_record(struct cut_safety *safety, const struct record *record)
{
	if (!frame_is_sideband(record->type) || record->type == FRAME_SWITCH ||
	    record->type == FRAME_EXIT)
		return;
	safety->last_change = MAX(safety->last_change, record->time);
	if (safety->lagging == safety->queues.count)
		return;
	table_each(struct thread_queue, queue, &safety->queues)
		queue->lags = true;
	safety->lagging = safety->queues.count;
}

void cut_safety_add_queue(struct cut_safety *safety, int32_t queue, uint64_t time)
{
	struct thread_queue *noted = table_get(&safety->queues, &queue);

	safety->lagging -= noted->lags;
	noted->lags = time < safety->last_change;
	safety->lagging += noted->lags;
}

static bool loses_sync(enum packet_kind kind)
{
	return kind == PACKET_BAD || kind == PACKET_OVERFLOW;
}

/* The size of the overlap that starts the bytes, or 0. */
static size_t measure_overlap(const struct etm4_grammar *grammar, const uint8_t *bytes, size_t size)
{
	int e_atoms = 0;

	if (!etm4_clean_sync(grammar, bytes, size))
		return 0;
	for (size_t at = ETM4_SYNC_SIZE; at < MIN(size, MAX_OVERLAP);) {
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

struct bytes overlap_find(const struct source_record *source, struct bytes bytes, bool *synced)
{
	struct etm4_grammar grammar;

	/* Only a source that leaves nothing uncommitted can change decoders within a chunk. */
	if (!source_is_etm4(source) || source->idr8)
		return (struct bytes){ 0 };
	etm4_grammar_init(&grammar, source);
	for (size_t at = 0; at < bytes.size;) {
		/* A damaged packet can swallow a sync, so only one that packets lead to will do. */
		if (!*synced) {
			at += etm4_find_sync(bytes.data + at, bytes.size - at);
			*synced = at < bytes.size;
			at += ETM4_SYNC_SIZE;
			continue;
		}

		struct packet packet = etm4_packet(&grammar, bytes.data + at, bytes.size - at);
		size_t size = packet.kind == PACKET_SYNC
				      ? measure_overlap(&grammar, bytes.data + at, bytes.size - at)
				      : 0;

		if (size) {
			*synced = false;
			return (struct bytes){ bytes.data + at, size };
		}
		*synced = packet.size && !loses_sync(packet.kind);
		at += MAX(packet.size, 1);
	}
	return (struct bytes){ 0 };
}
