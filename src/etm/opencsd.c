#include "etm/opencsd.h"

#include <opencsd/c_api/opencsd_c_api.h>
#include <pthread.h>

#include "etm/etm3.h"

/* Any valid one will do: a tree has a single source. */
#define TRACE_ID 0x10

/* One decode tree, with a single unformatted source. */
struct opencsd {
	dcd_tree_handle_t tree;
	unsigned char id;
	struct source_record source;
	uint32_t index; /* of the next byte */
	void *self;	/* for the callback or the client */

	packet_callback *on_packet;	     /* a lister's */
	const struct decoder_client *client; /* a decoder's */
	struct etm3_corrector corrector;     /* between an ETMv3 decoder and its client */

	/* A parser's: the packet that it is reading, and how many OpenCSD has found in it. */
	struct packet_fields *fields;
	unsigned packet_count;
	bool is_reset; /* it has read nothing since */
};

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

	/* Correction: only for Armv7-M does it read all of an exception's number. */
	if (source->protocol == PROTOCOL_ETM3)
		arch = ARCH_V7;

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

/*
 * Copies `initial` and makes its tree, with a whole decoder if it has a client. `attach` connects
 * the callbacks, under the lock that OpenCSD's global lists need.
 */
static struct error *open_tree(struct opencsd **opened, const struct opencsd *initial,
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

static void emit(struct opencsd *opencsd, const struct element *element)
{
	if (opencsd->source.protocol == PROTOCOL_ETM3)
		etm3_take_element(&opencsd->corrector, element);
	else
		opencsd->client->element(opencsd->self, element);
}

void opencsd_reset(struct opencsd *opencsd, uint32_t index)
{
	ocsd_dt_process_data(opencsd->tree, OCSD_OP_RESET, 0, 0, NULL, NULL);
	opencsd->index = index;
	opencsd->is_reset = true;
	etm3_reset(&opencsd->corrector, &opencsd->source, opencsd->client, opencsd->self);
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
			emit(opencsd, &(struct element){ .kind = ELEMENT_LOST,
							 .index = opencsd->index,
							 .number = GAP_BAD_PACKET });
		if (gave_up)
			opencsd_reset(opencsd, opencsd->index);
	}
}

void opencsd_finish(struct opencsd *opencsd)
{
	ocsd_dt_process_data(opencsd->tree, OCSD_OP_EOT, 0, 0, NULL, NULL);
	etm3_flush(&opencsd->corrector);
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
	packet->is_bad =
		from->type == ETM4_PKT_I_NOTSYNC ||
		(from->type >= ETM4_PKT_I_BAD_SEQUENCE && from->type <= ETM4_PKT_I_RESERVED_CFG);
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

	return open_tree(opened, &initial, attach_monitor);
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
	/*
	 * OpenCSD's releases differ in whether they start in AArch64, as ETM4_PARSER_AT_SYNC does.
	 */
	static const uint8_t start[] = { [ETM4_SYNC_SIZE - 1] = 0x80, 0x01, 0x00, 0x81, 0x10 };

	/* Correction: until 1.4.0, OpenCSD takes an instrumentation packet for a bad one. */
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

static enum isa isa_of(const ocsd_generic_trace_elem *from)
{
	return from->isa == ocsd_isa_aarch64 ? ISA_A64
	       : from->isa == ocsd_isa_arm   ? ISA_A32
					     : ISA_T32;
}

static uint8_t kind_of(const ocsd_generic_trace_elem *range)
{
	bool links = range->last_i_subtype == OCSD_S_INSTR_BR_LINK;

	if (range->last_i_type == OCSD_INSTR_BR)
		return links ? BLOCK_CALL : BLOCK_JUMP;
	if (range->last_i_type != OCSD_INSTR_BR_INDIRECT)
		return BLOCK_PLAIN;
	switch (range->last_i_subtype) {
	case OCSD_S_INSTR_V8_RET:
	case OCSD_S_INSTR_V7_IMPLIED_RET:
		return BLOCK_RETURN;
	case OCSD_S_INSTR_V8_ERET:
		return BLOCK_EXCEPTION_RETURN;
	default:
		return links ? BLOCK_INDIRECT_CALL : BLOCK_INDIRECT_JUMP;
	}
}

static bool translate_range(const ocsd_generic_trace_elem *from, struct element *element)
{
	struct block_definition *block = &element->block;

	element->kind = ELEMENT_RANGE;
	*block = (struct block_definition){
		.address = from->st_addr,
		.size = (uint32_t)(from->en_addr - from->st_addr),
		.count = from->num_instr_range,
		.isa = (uint8_t)isa_of(from),
		.kind = kind_of(from),
		.flags = from->last_instr_cond ? BLOCK_CONDITIONAL : 0,
		.last_size = from->last_instr_sz,
	};
	element->taken = from->last_instr_exec && block->kind != BLOCK_PLAIN;
	if (!block->count)
		return false;
	if (!block_is_sound(block))
		*element = (struct element){ .kind = ELEMENT_LOST,
					     .index = element->index,
					     .number = GAP_BAD_PACKET };
	return true;
}

static struct trace_context translate_context(const ocsd_pe_context *from)
{
	bool in_hyp = from->el_valid && from->exception_level == ocsd_EL2;

	return (struct trace_context){
		.state = (in_hyp ? CONTEXT_LEVEL_KNOWN | 2 : 0) |
			 (from->security_level == ocsd_sec_secure ? CONTEXT_SECURE : 0),
		.has_context_id = from->ctxt_id_valid,
		.has_vmid = from->vmid_valid,
		.context_id = from->context_id,
		.vmid = from->vmid,
	};
}

/* Returns false for what has no element here. Timestamps are cs-order's. */
static bool translate(const ocsd_generic_trace_elem *from, struct element *element)
{
	switch (from->elem_type) {
	case OCSD_GEN_TRC_ELEM_INSTR_RANGE:
		return translate_range(from, element);
	case OCSD_GEN_TRC_ELEM_ADDR_NACC:
		element->kind = ELEMENT_UNREADABLE;
		element->value = from->st_addr;
		return true;
	case OCSD_GEN_TRC_ELEM_PE_CONTEXT:
		element->kind = ELEMENT_CONTEXT;
		element->context = translate_context(&from->context);
		return true;
	case OCSD_GEN_TRC_ELEM_EXCEPTION:
		element->kind = ELEMENT_EXCEPTION;
		element->number = (uint16_t)from->exception_number;
		element->has_address = from->excep_ret_addr;
		element->value = from->en_addr;
		element->isa = isa_of(from);
		return true;
	case OCSD_GEN_TRC_ELEM_EXCEPTION_RET:
		element->kind = ELEMENT_EXCEPTION_RETURN;
		return true;
	case OCSD_GEN_TRC_ELEM_TRACE_ON:
		element->kind =
			from->trace_on_reason == TRACE_ON_OVERFLOW ? ELEMENT_LOST : ELEMENT_PAUSE;
		element->number = GAP_OVERFLOW;
		return true;
	case OCSD_GEN_TRC_ELEM_NO_SYNC:
		element->kind = ELEMENT_LOST;
		element->number = GAP_BAD_PACKET;
		return from->unsync_eot_info != UNSYNC_INIT_DECODER &&
		       from->unsync_eot_info != UNSYNC_RESET_DECODER;
	case OCSD_GEN_TRC_ELEM_ADDR_UNKNOWN:
		element->kind = ELEMENT_NO_ADDRESS;
		element->number = GAP_UNSYNCED;
		return true;
	case OCSD_GEN_TRC_ELEM_EVENT:
		element->kind = ELEMENT_EVENT;
		return true;
	default:
		return false;
	}
}

static ocsd_datapath_resp_t on_element(const void *context, const ocsd_trc_index_t index,
				       UNUSED const uint8_t id, const ocsd_generic_trace_elem *from)
{
	struct opencsd *opencsd = (struct opencsd *)context;
	struct element element = { .index = index };

	if (translate(from, &element))
		emit(opencsd, &element);
	if (from->has_cc)
		emit(opencsd, &(struct element){ .kind = ELEMENT_CYCLES,
						 .index = index,
						 .value = from->cycle_count });
	return OCSD_RESP_CONT;
}

static uint32_t on_read(const void *context, const ocsd_vaddr_t address,
			UNUSED const ocsd_mem_space_acc_t space, const uint32_t size, uint8_t *to)
{
	const struct opencsd *opencsd = context;

	return (uint32_t)opencsd->client->read(opencsd->self, address, to, size);
}

static ocsd_err_t attach_memory(struct opencsd *opencsd)
{
	return ocsd_dt_add_callback_mem_acc(opencsd->tree, 0, UINT64_MAX, OCSD_MEM_SPACE_ANY,
					    on_read, opencsd);
}

/* A monitor is given the very packet that the decoder gets next. */
static void on_etm3_packet(const void *context, const ocsd_datapath_op_t operation,
			   UNUSED const ocsd_trc_index_t index, const void *from,
			   UNUSED const uint32_t size, UNUSED const uint8_t *data)
{
	struct opencsd *opencsd = (struct opencsd *)context;
	ocsd_etmv3_pkt *packet = (ocsd_etmv3_pkt *)from;

	if (operation != OCSD_OP_DATA)
		return;

	ocsd_etmv3_pkt_type type = packet->type;
	bool is_branch = type == ETM3_PKT_BRANCH_ADDRESS;
	bool is_sync = type == ETM3_PKT_I_SYNC || type == ETM3_PKT_I_SYNC_CYCLE;
	bool has_exception = is_branch && packet->exception.bits.present;

	etm3_take_packet(
		&opencsd->corrector,
		(struct etm3_packet){
			.has_address = is_branch || (is_sync && !packet->isync_info.no_address),
			.address = packet->addr.val,
			.isa = packet->curr_isa == ocsd_isa_arm ? ISA_A32 : ISA_T32,
			.has_exception = has_exception,
			.cancels = has_exception && packet->exception.bits.cancel,
			.may_be_cancelled = type == ETM3_PKT_P_HDR ||
					    type == ETM3_PKT_CYCLE_COUNT ||
					    type == ETM3_PKT_EXCEPTION_EXIT,
		});

	/* The corrector cancels, so OpenCSD must not. */
	packet->exception.bits.cancel = 0;
}

static ocsd_err_t attach_client(struct opencsd *opencsd)
{
	ocsd_err_t code = ocsd_dt_set_gen_elem_outfn(opencsd->tree, on_element, opencsd);

	if (!code && opencsd->source.protocol == PROTOCOL_ETM3)
		code = ocsd_dt_attach_packet_callback(opencsd->tree, opencsd->id,
						      OCSD_C_API_CB_PKT_MON, (void *)on_etm3_packet,
						      opencsd);
	return code ?: attach_memory(opencsd);
}

struct error *opencsd_open_decoder(struct opencsd **opened, const struct source_record *source,
				   const struct decoder_client *client, void *self)
{
	struct opencsd initial = { .source = *source, .self = self, .client = client };

	return open_tree(opened, &initial, attach_client);
}

void opencsd_forget_code(struct opencsd *opencsd)
{
	ocsd_dt_remove_mem_acc(opencsd->tree, 0, OCSD_MEM_SPACE_ANY);
	attach_memory(opencsd);
}
