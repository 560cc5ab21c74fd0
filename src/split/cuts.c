#include "split/cuts.h"

#include "etm/thread_id.h"

/*
 * A range that began before the sync is known only to the earlier shard, so it must close within
 * the overlap. One E atom may be a barrier and not a branch; this many in a row are not.
 */
#define E_ATOMS 8

#define MAX_OVERLAP (4 * KIB)

/* A piece that spans more changes than this is not searched for its thread's. */
#define MAX_CHANGES 4096

struct thread_change {
	uint64_t time;
	int32_t pid, tid;
};

static void add_change(struct cut_safety *safety, uint64_t time, int32_t pid, int32_t tid)
{
	uint64_t last = fifo_length(&safety->changes) ? vec_last(&safety->changes)->time : 0;

	vec_push(&safety->changes, (struct thread_change){ MAX(time, last), pid, tid });
}

void cut_safety_add(struct cut_safety *safety, const struct record *record)
{
	if (record->type == FRAME_TIMEBASE)
		safety->dates_sideband = record->timebase.dates_sideband;
	else if (record->type == FRAME_FIT)
		safety->error = record->fit.error;
	else if (record->type == FRAME_MAP && record->map.kind == MAP_USER)
		add_change(safety, record->time, record->map.pid, record->map.tid);
	else if (record->type == FRAME_COMM)
		add_change(safety, record->time, record->comm.pid, record->comm.tid);
	else if (record->type == FRAME_FORK)
		add_change(safety, record->time, record->fork.tid, record->fork.tid);
}

void cut_safety_settle(struct cut_safety *safety, uint64_t time)
{
	while (fifo_length(&safety->changes) && fifo_front(&safety->changes)->time <= time)
		fifo_pop(&safety->changes);
}

bool cut_is_safe(const struct cut_safety *safety, const struct trace *trace,
		 const struct piece *piece, int32_t tid)
{
	const struct run *run = &trace->runs[piece->run];
	const struct thread_change *changes = fifo_front(&safety->changes);
	size_t count = fifo_length(&safety->changes);
	uint64_t from = run->after, until = run->before;

	if (safety->dates_sideband) {
		uint64_t time = add_saturating(trace->header.time, piece->time);
		uint64_t back = add_saturating(piece_borrowed(piece->span), safety->error);
		uint64_t span = piece->span & PIECE_BORROWED ? 0 : piece->span;

		from = MAX(from, subtract_saturating(time, back));
		if (piece->span != PIECE_OPEN)
			until = MIN(until,
				    add_saturating(time, add_saturating(span, safety->error)));
	}

	size_t first = PARTITION_POINT(i, count, changes[i].time <= from);

	for (size_t i = first; i < count && changes[i].time <= until; i++)
		if (tid == NONE || tid == changes[i].tid || tid == changes[i].pid ||
		    i - first > MAX_CHANGES)
			return false;
	return true;
}

static bool loses_sync(enum packet_kind kind)
{
	return kind == PACKET_BAD || kind == PACKET_OVERFLOW;
}

/* The overlap that starts the bytes, if one does. */
static struct overlap overlap_at(const struct source_record *source,
				 const struct etm4_grammar *grammar, const uint8_t *bytes,
				 size_t size)
{
	int32_t tid = NONE;
	int e_atoms = 0;

	if (!etm4_clean_sync(grammar, bytes, size))
		return (struct overlap){ 0 };
	for (size_t at = ETM4_SYNC_SIZE; at < MIN(size, MAX_OVERLAP);) {
		struct packet packet = etm4_packet(grammar, bytes + at, size - at);

		if (!packet.size || loses_sync(packet.kind) || packet.kind == PACKET_SYNC)
			break;
		if (tid == NONE &&
		    (packet.kind == PACKET_CONTEXT || packet.kind == PACKET_ADDRESS_CONTEXT))
			tid = etm4_thread_id(grammar, source_has_tid_in_vmid(source),
					     (struct bytes){ bytes + at, packet.size });
		if (packet.kind == PACKET_ATOMS)
			e_atoms += __builtin_popcount(etm4_atoms[bytes[at] - ETM4_FIRST_ATOMS]) - 1;
		at += packet.size;
		if (e_atoms >= E_ATOMS)
			return (struct overlap){ bytes, bytes + at, tid };
	}
	return (struct overlap){ 0 };
}

struct overlap overlap_find(const struct source_record *source, struct bytes bytes, bool *synced)
{
	struct etm4_grammar grammar;

	/* Only a source that leaves nothing uncommitted can change decoders within a chunk. */
	if (!source_is_etm4(source) || source->idr8)
		return (struct overlap){ 0 };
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

		if (packet.kind == PACKET_SYNC) {
			struct overlap overlap =
				overlap_at(source, &grammar, bytes.data + at, bytes.size - at);

			if (overlap.end)
				return overlap;
		}
		*synced = packet.size && !loses_sync(packet.kind);
		at += MAX(packet.size, 1);
	}
	return (struct overlap){ 0 };
}
