/* OpenCSD's decode trees, and the two kinds that stop at packets: listers and parsers. */
#include <pthread.h>

#include "etm/opencsd_tree.h"

/* Any valid one will do: a tree has a single source. */
#define TRACE_ID 0x10

static pthread_mutex_t trees_lock = PTHREAD_MUTEX_INITIALIZER;

const char *opencsd_version(void)
{
	return ocsd_get_version_str();
}

static ocsd_err_t create_decoder(struct opencsd *opencsd)
{
	static const ocsd_arch_version_t versions[] = {
		[CORE_V7] = ARCH_V7,
		[CORE_V8] = ARCH_V8,
		[CORE_V8_3] = ARCH_V8r3,
		[CORE_AA64] = ARCH_AA64,
	};
	static const ocsd_core_profile_t profiles[] = {
		[PROFILE_A] = profile_CortexA,
		[PROFILE_R] = profile_CortexR,
		[PROFILE_M] = profile_CortexM,
	};
	const struct source_record *source = &opencsd->source;
	int flags = opencsd->client ? OCSD_CREATE_FLG_FULL_DECODER : OCSD_CREATE_FLG_PACKET_PROC;
	ocsd_arch_version_t arch = versions[source->arch];
	ocsd_core_profile_t profile = profiles[source->profile];
	ocsd_etmv3_cfg etm3 = { source->etmidr, source->config, source->etmccer,
				TRACE_ID,	arch,		profile };
	ocsd_ptm_cfg ptm = { source->etmidr, source->config, source->etmccer,
			     TRACE_ID,	     arch,	     profile };

	/* OpenCSD's ETE is its ETMv4 at version 5, and only the latter can list packets in C. */
	ocsd_etmv4_cfg etm4 = {
		.reg_idr0 = source->idr0,
		.reg_idr1 = (source->idr1 & ~0xff0u) | etm4_version(source) << 4,
		.reg_idr2 = source->idr2,
		.reg_idr8 = source->idr8,
		.reg_configr = source->config,
		.reg_traceidr = TRACE_ID,
		.arch_ver = arch,
		.core_prof = profile,
	};

	if (source->protocol == PROTOCOL_ETM3)
		return ocsd_dt_create_decoder(opencsd->tree, OCSD_BUILTIN_DCD_ETMV3, flags, &etm3,
					      &opencsd->id);
	if (source->protocol == PROTOCOL_PTM)
		return ocsd_dt_create_decoder(opencsd->tree, OCSD_BUILTIN_DCD_PTM, flags, &ptm,
					      &opencsd->id);
	return ocsd_dt_create_decoder(opencsd->tree, OCSD_BUILTIN_DCD_ETMV4I, flags, &etm4,
				      &opencsd->id);
}

struct error *opencsd_tree_open(struct opencsd **opened, const struct opencsd *initial,
				ocsd_err_t (*attach)(struct opencsd *))
{
	static bool silenced;

	if (!source_traces_instructions(&initial->source))
		return error_new("%s is not instruction trace",
				 protocol_names[initial->source.protocol]);

	struct opencsd *opencsd = xmemdup(initial, sizeof(*initial));

	pthread_mutex_lock(&trees_lock);
	/* Every tree logs to one object, which has no lock; at this level it stores nothing. */
	if (!silenced)
		ocsd_def_errlog_init(OCSD_ERR_SEV_NONE, false);
	silenced = true;
	opencsd->tree = must_have(ocsd_create_dcd_tree(OCSD_TRC_SRC_SINGLE, 0));

	ocsd_err_t code = create_decoder(opencsd) ?: attach(opencsd);

	pthread_mutex_unlock(&trees_lock);
	if (code) {
		char text[256];

		ocsd_err_str(code, text, sizeof(text));
		opencsd_close(opencsd);
		return error_new("OpenCSD refuses its configuration: %s", text);
	}
	*opened = opencsd;
	opencsd_reset(opencsd, 0);
	return NULL;
}

void opencsd_close(struct opencsd *opencsd)
{
	if (!opencsd)
		return;
	pthread_mutex_lock(&trees_lock);
	ocsd_destroy_dcd_tree(opencsd->tree);
	pthread_mutex_unlock(&trees_lock);
	free(opencsd);
}

void opencsd_reset(struct opencsd *opencsd, uint32_t index)
{
	ocsd_dt_process_data(opencsd->tree, OCSD_OP_RESET, 0, 0, NULL, NULL);
	opencsd->index = index;
	opencsd->is_reset = true;
}

void opencsd_feed(struct opencsd *opencsd, struct bytes bytes)
{
	while (bytes.size) {
		uint32_t size = (uint32_t)MIN(bytes.size, MIB), used = 0;
		ocsd_datapath_resp_t response = ocsd_dt_process_data(
			opencsd->tree, OCSD_OP_DATA, opencsd->index, size, bytes.data, &used);
		bool gave_up = !used || OCSD_DATA_RESP_IS_FATAL(response);

		used = MIN(MAX(used, 1), size);
		opencsd->index += used;
		bytes = (struct bytes){ bytes.data + used, bytes.size - used };
		if (gave_up && opencsd->client)
			opencsd->client->element(opencsd->self,
						 &(struct element){ .kind = ELEMENT_LOST,
								    .index = opencsd->index,
								    .number = GAP_BAD_PACKET });
		if (gave_up)
			opencsd_reset(opencsd, opencsd->index);
	}
}

void opencsd_finish(struct opencsd *opencsd)
{
	ocsd_dt_process_data(opencsd->tree, OCSD_OP_EOT, 0, 0, NULL, NULL);
}

static void inspect_etm3(struct opencsd_packet *packet, const ocsd_etmv3_pkt *from)
{
	packet->has_time = from->type == ETM3_PKT_TIMESTAMP;
	packet->time = from->timestamp;
	packet->is_sync = from->type == ETM3_PKT_A_SYNC;
	packet->is_bad = from->type == ETM3_PKT_NOTSYNC || from->type >= ETM3_PKT_BAD_SEQUENCE;
	packet->restarts = (from->type == ETM3_PKT_I_SYNC || from->type == ETM3_PKT_I_SYNC_CYCLE) &&
			   from->isync_info.reason != iSync_Periodic;
}

static void inspect_ptm(struct opencsd_packet *packet, const ocsd_ptm_pkt *from)
{
	packet->has_time = from->type == PTM_PKT_TIMESTAMP;
	packet->time = from->timestamp;
	packet->is_sync = from->type == PTM_PKT_A_SYNC;
	packet->is_bad = from->type == PTM_PKT_NOTSYNC || from->type >= PTM_PKT_BAD_SEQUENCE;
	packet->restarts = from->type == PTM_PKT_I_SYNC && from->i_sync_reason != iSync_Periodic;
}

static void inspect_etm4(struct opencsd_packet *packet, const ocsd_etmv4_i_pkt *from)
{
	packet->has_time = from->type == ETM4_PKT_I_TIMESTAMP;
	packet->time = from->ts.timestamp;
	packet->is_sync = from->type == ETM4_PKT_I_ASYNC;
	packet->is_bad = from->type == ETM4_PKT_I_NOTSYNC || from->type >= ETM4_PKT_I_BAD_SEQUENCE;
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

	return opencsd_tree_open(opened, &initial, attach_monitor);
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

static struct trace_context context_of(const etmv4_context_t *from)
{
	unsigned security = !from->NS ? CONTEXT_SECURE : from->NSE ? CONTEXT_REALM : 0;

	return (struct trace_context){
		.state = (uint8_t)(CONTEXT_LEVEL_KNOWN | from->EL | security),
		.is_64_bit = from->SF,
		.has_context_id = from->updated_c,
		.has_vmid = from->updated_v,
		.context_id = from->ctxtID,
		.vmid = from->VMID,
	};
}

/* The commit field of a cycle count is not among these: OpenCSD misreads that of format 2. */
static void copy_fields(void *self, const struct opencsd_packet *packet)
{
	struct opencsd *opencsd = self;
	const ocsd_etmv4_i_pkt *from = packet->packet;
	struct packet_fields *fields = opencsd->fields;

	opencsd->packet_count++;
	if (!fields)
		return;
	fields->atoms =
		NO_ATOMS << from->atom.num | (from->atom.En_bits & ~(~0u << from->atom.num));
	fields->address = from->v_addr.val | from->v_addr_ISA;
	fields->has_context = from->context.updated;
	fields->context = context_of(&from->context);
	switch (from->type) {
	case ETM4_PKT_I_TRACE_INFO:
		fields->number = from->curr_spec_depth;
		fields->in_transaction = from->trace_info.bits.in_trans_state;
		break;
	case ETM4_PKT_I_EXCEPT:
		fields->number = from->exception_info.exceptionType;
		fields->at_branch_target = from->exception_info.addr_interp == 2;
		break;
	case ETM4_PKT_I_CCNT_F1:
	case ETM4_PKT_I_CCNT_F2:
	case ETM4_PKT_I_CCNT_F3:
		fields->number = from->cycle_count;
		break;
	case ETM4_PKT_I_EVENT:
		fields->number = from->event_val;
		break;
	case ETM4_PKT_I_Q:
		fields->number = from->Q_pkt.q_count;
		break;
	case ETM4_PKT_I_COMMIT:
		fields->commit = from->commit_elements;
		break;
	case ETM4_PKT_I_CANCEL_F1 ... ETM4_PKT_I_CANCEL_F3:
		fields->cancel = from->cancel_elements;
		break;
	case ETM4_PKT_I_BAD_SEQUENCE ... ETM4_PKT_I_RESERVED_CFG:
		fields->kind = PACKET_BAD;
		break;
	default:
		break;
	}
}

struct opencsd *opencsd_open_parser(const struct source_record *source)
{
	struct opencsd *opencsd = NULL;

	/* A packet processor refuses no configuration. */
	error_free(opencsd_open_packets(&opencsd, source, copy_fields, NULL));
	opencsd = must_have(opencsd);
	return opencsd->self = opencsd;
}

void opencsd_parse(struct opencsd *opencsd, struct bytes bytes, struct packet_fields *fields)
{
	/* OpenCSD's releases differ in whether they start in AArch64, as ETM4_PARSER_AT_SYNC does.
	 */
	static const uint8_t start[] = { [ETM4_SYNC_SIZE - 1] = 0x80, 0x01, 0x00, 0x81, 0x10 };

	/* Correction: before 1.4.0, OpenCSD takes an instrumentation packet for a bad one. */
	if (fields->kind == PACKET_BAD || fields->kind == PACKET_INSTRUMENTATION)
		return;
	if (opencsd->is_reset)
		opencsd_feed(opencsd, (struct bytes){ start, sizeof(start) });
	opencsd->is_reset = false;
	opencsd->fields = fields;
	opencsd->packet_count = 0;
	opencsd_feed(opencsd, bytes);
	opencsd->fields = NULL;
	if (opencsd->packet_count != 1)
		fields->kind = PACKET_BAD;
}
