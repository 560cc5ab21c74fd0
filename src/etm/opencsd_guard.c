/*
 * OpenCSD's ETMv4 decoder crashes on some orders of packets. It takes an exception's or a Q
 * element's address from its stack without looking whether there is one. Before 1.4.1 it also uses
 * a stale iterator once a mispredict has erased an address from under another element. The guard
 * sees each packet first, and makes such a one a bad packet, which costs the trace up to a sync.
 */
#include "etm/opencsd_tree.h"

#define FIRST_WITH_SOUND_MISPREDICT 0x010401

/* An uncommitted element, and what lies on it. */
enum {
	IS_ATOM = 1 << 0,
	HAS_ADDRESS = 1 << 1,
	HAS_OTHER = 1 << 2,
	HAS_BURIED_ADDRESS = 1 << 3,
};

static uint8_t *newest(struct guard *guard)
{
	return &guard->elements[guard->top % GUARD_DEPTH];
}

static void push(struct guard *guard, uint32_t count, uint8_t kind, uint32_t max_depth)
{
	for (uint32_t i = 0; i < count; i++) {
		guard->top++;
		*newest(guard) = kind;
	}
	guard->depth = MIN(guard->depth + count, MIN(max_depth, GUARD_DEPTH));
}

static void cover(struct guard *guard)
{
	*newest(guard) |= HAS_OTHER | (*newest(guard) & HAS_ADDRESS ? HAS_BURIED_ADDRESS : 0);
}

/* Timestamps and counts outlive the elements under them. */
static void cancel(struct guard *guard, uint32_t count)
{
	for (; count && guard->depth; count--, guard->depth--) {
		bool had_other = *newest(guard) & HAS_OTHER;

		guard->top--;
		if (had_other)
			cover(guard);
	}
}

static bool mispredict(struct guard *guard)
{
	uint8_t element = *newest(guard);

	*newest(guard) &= IS_ATOM | HAS_OTHER;
	if (opencsd_version_number() >= FIRST_WITH_SOUND_MISPREDICT && guard->depth)
		return element & IS_ATOM;
	return guard->depth && element & IS_ATOM && !(element & HAS_BURIED_ADDRESS);
}

static bool resolve(struct guard *guard, const ocsd_etmv4_i_pkt *packet, uint32_t max_depth)
{
	if (guard->awaits_address)
		return false;
	if (packet->type == ETM4_PKT_I_COMMIT) {
		guard->depth -= MIN(guard->depth, packet->commit_elements);
		return true;
	}
	/* What the stack lacks, OpenCSD counts off one by one from a variable that it never set. */
	if (!max_depth || packet->cancel_elements > MIN(max_depth, GUARD_DEPTH))
		return false;
	if (packet->type != ETM4_PKT_I_CANCEL_F1)
		push(guard, packet->atom.num, IS_ATOM, max_depth);
	cancel(guard, packet->cancel_elements);
	return packet->type == ETM4_PKT_I_CANCEL_F1 || mispredict(guard);
}

static void take_address(struct guard *guard, uint32_t max_depth)
{
	if (guard->awaits_address)
		push(guard, 1, 0, max_depth);
	guard->awaits_address = false;
	*newest(guard) |= HAS_ADDRESS;
}

static bool admits(struct opencsd *opencsd, const ocsd_etmv4_i_pkt *packet, uint8_t header)
{
	struct guard *guard = &opencsd->guard;
	uint32_t max_depth = opencsd->source.idr8;

	/* All the packets that can hold an address have such headers. */
	if (header > 0x81 && header < ETM4_FIRST_ATOMS && header != 0x88 &&
	    packet->v_addr.val > ETM4_NOWHERE)
		return false;
	switch (opencsd->grammar.kinds[header]) {
	case PACKET_ATOMS:
		push(guard, packet->atom.num, IS_ATOM, max_depth);
		return true;
	case PACKET_ADDRESS_CONTEXT:
		cover(guard);
		/* fall through */
	case PACKET_ADDRESS_MATCH ... PACKET_ADDRESS_64:
		take_address(guard, max_depth);
		return true;
	case PACKET_SPECULATION:
		return resolve(guard, packet, max_depth);
	case PACKET_INFO:
		if (!guard->synced)
			*guard = (struct guard){ .synced = packet->curr_spec_depth <= max_depth };
		return guard->synced;
	case PACKET_Q:
		push(guard, packet->Q_pkt.addr_present, 0, max_depth);
		guard->awaits_address |= !packet->Q_pkt.addr_present;
		return true;
	case PACKET_EXCEPTION:
		guard->awaits_address = true;
		return true;
	case PACKET_OTHER:
		/* Not all of these count towards the depth, so nothing under them is trusted. */
		guard->depth = 0;
		return true;
	case PACKET_SYNC:
		return true;
	default:
		cover(guard);
		return true;
	}
}

/* A monitor is given the very packet that the decoder gets next. */
static void on_packet(const void *context, const ocsd_datapath_op_t operation,
		      UNUSED const ocsd_trc_index_t index, const void *from, const uint32_t size,
		      const uint8_t *data)
{
	struct opencsd *opencsd = (struct opencsd *)context;
	ocsd_etmv4_i_pkt *packet = (ocsd_etmv4_i_pkt *)from;

	if (operation != OCSD_OP_DATA || !size || packet->type == ETM4_PKT_I_NOTSYNC)
		return;
	/* Code that was read in the last context must not serve an exception that brings its own.
	 */
	if (opencsd->guard.awaits_address && packet->context.updated)
		opencsd_forget_code(opencsd);
	if (!admits(opencsd, packet, data[0]))
		packet->type = ETM4_PKT_I_BAD_SEQUENCE;
}

ocsd_err_t opencsd_attach_guard(struct opencsd *opencsd)
{
	return ocsd_dt_attach_packet_callback(opencsd->tree, opencsd->id, OCSD_C_API_CB_PKT_MON,
					      (void *)on_packet, opencsd);
}
