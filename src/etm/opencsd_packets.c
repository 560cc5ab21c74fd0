#include "etm/opencsd_tree.h"

static void inspect_etm3(struct opencsd_packet *packet, const ocsd_etmv3_pkt *from)
{
	packet->has_time = from->type == ETM3_PKT_TIMESTAMP;
	packet->time = from->timestamp;
	packet->restarts = (from->type == ETM3_PKT_I_SYNC || from->type == ETM3_PKT_I_SYNC_CYCLE) &&
			   from->isync_info.reason != iSync_Periodic;
}

static void inspect_ptm(struct opencsd_packet *packet, const ocsd_ptm_pkt *from)
{
	packet->has_time = from->type == PTM_PKT_TIMESTAMP;
	packet->time = from->timestamp;
	packet->restarts = from->type == PTM_PKT_I_SYNC && from->i_sync_reason != iSync_Periodic;
}

static void inspect_etm4(struct opencsd_packet *packet, const ocsd_etmv4_i_pkt *from)
{
	packet->has_time = from->type == ETM4_PKT_I_TIMESTAMP;
	packet->time = from->ts.timestamp;
	packet->restarts = from->type == ETM4_PKT_I_TRACE_ON;
}

static void on_packet(const void *context, const ocsd_datapath_op_t operation,
		      const ocsd_trc_index_t index, const void *from, const uint32_t size,
		      const uint8_t *data)
{
	const struct opencsd *opencsd = context;
	struct opencsd_packet packet = { .index = index, .bytes = { data, size }, .packet = from };

	if (operation != OCSD_OP_DATA)
		return;
	if (opencsd->source.protocol == PROTOCOL_ETM3)
		inspect_etm3(&packet, from);
	else if (opencsd->source.protocol == PROTOCOL_PTM)
		inspect_ptm(&packet, from);
	else
		inspect_etm4(&packet, from);
	opencsd->on_packet(opencsd->self, &packet);
}

static ocsd_err_t attach_monitor(struct opencsd *opencsd)
{
	return ocsd_dt_attach_packet_callback(opencsd->tree, opencsd->id, OCSD_C_API_CB_PKT_MON,
					      (void *)on_packet, opencsd);
}

struct error *opencsd_open_packets(struct opencsd **opened, const struct source_record *source,
				   packet_callback *callback, void *self)
{
	struct opencsd initial = { .source = *source, .self = self, .on_packet = callback };

	return opencsd_tree_open(opened, &initial, OCSD_CREATE_FLG_PACKET_PROC, attach_monitor);
}

void opencsd_describe(const struct opencsd *opencsd, const struct opencsd_packet *packet,
		      char *text, size_t size)
{
	ocsd_trace_protocol_t protocol = OCSD_PROTOCOL_ETMV4I;

	if (!source_is_etm4(&opencsd->source))
		protocol = opencsd->source.protocol == PROTOCOL_PTM ? OCSD_PROTOCOL_PTM
								    : OCSD_PROTOCOL_ETMV3;
	ocsd_pkt_str(protocol, packet->packet, text, (int)size);
}
