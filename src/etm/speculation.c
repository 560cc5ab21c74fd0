#include "etm/speculation.h"

/* Far more than any unit leaves uncommitted. It bounds the cost of damaged trace. */
#define MAX_HELD 4096

static void hold(struct speculation *speculation, struct packet_fields packet)
{
	vec_push(&speculation->held, packet);
	speculation->depth += packet.is_p0;
}

/* Correction, until 1.6.1 (issue 76): a commit takes the unseen elements first. */
bool speculation_start(struct speculation *speculation, uint32_t unseen)
{
	speculation->held.count = speculation->held.head = 0;
	speculation->depth = speculation->committed = 0;
	if (unseen > MIN(speculation->max_depth, MAX_HELD))
		return false;
	while (unseen--)
		hold(speculation, (struct packet_fields){ .kind = PACKET_IGNORE, .is_p0 = true });
	return true;
}

static bool commit(struct speculation *speculation, uint32_t count)
{
	if (count > speculation->depth)
		return false;
	speculation->depth -= count;
	speculation->committed += count;
	return true;
}

/* Counts, events and Trace Info packets stand, whatever becomes of the elements around them. */
static bool cancel(struct speculation *speculation, uint32_t count)
{
	struct packet_fields *held = speculation->held.items;
	size_t kept = speculation->held.count;

	if (count > speculation->depth)
		return false;
	speculation->depth -= count;
	while (count)
		count -= held[--kept].is_p0;
	for (size_t i = kept; i < speculation->held.count; i++)
		if (held[i].kind == PACKET_CYCLES || held[i].kind == PACKET_EVENT ||
		    held[i].kind == PACKET_INFO)
			held[kept++] = held[i];
	speculation->held.count = kept;
	return true;
}

/* The newest atom went the other way, so the addresses after it are wrong too. */
static bool mispredict(struct speculation *speculation)
{
	if (!speculation->depth)
		return false;

	struct packet_fields *packet = vec_last(&speculation->held);

	for (; !packet->is_p0; packet--)
		packet->has_address = false;
	packet->atoms ^= 1;
	return packet->kind == PACKET_ATOMS || packet->kind == PACKET_IGNORE;
}

bool speculation_add(struct speculation *speculation, const struct packet_fields *packet)
{
	for (uint32_t atoms = packet->atoms; atoms != NO_ATOMS; atoms >>= 1)
		hold(speculation, (struct packet_fields){ .kind = PACKET_ATOMS,
							  .index = packet->index,
							  .atoms = NO_ATOMS << 1 | (atoms & 1),
							  .is_p0 = true });
	if (packet->kind == PACKET_DISCARD || packet->kind == PACKET_OVERFLOW) {
		struct packet_fields counted = *packet;

		counted.number = speculation->depth;
		cancel(speculation, speculation->depth);
		hold(speculation, counted);
	} else if (packet->kind != PACKET_ATOMS && packet->kind != PACKET_SPECULATION) {
		hold(speculation, *packet);
	}

	/* Correction, until 1.6.1 (issue 74): a cycle count packet can commit too. */
	return commit(speculation,
		      (uint32_t)subtract_saturating(speculation->depth, speculation->max_depth)) &&
	       commit(speculation, packet->commit) && cancel(speculation, packet->cancel) &&
	       (!packet->mispredict || mispredict(speculation)) &&
	       fifo_length(&speculation->held) <= MAX_HELD;
}

bool speculation_next(struct speculation *speculation, struct packet_fields *packet)
{
	const struct packet_fields *oldest = fifo_front(&speculation->held);

	if (!oldest || (oldest->is_p0 && !speculation->committed))
		return false;
	*packet = *oldest;
	speculation->committed -= packet->is_p0;
	fifo_pop(&speculation->held);
	return true;
}
