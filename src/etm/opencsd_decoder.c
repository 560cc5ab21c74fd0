#include "etm/opencsd_tree.h"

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
		.isa = from->isa == ocsd_isa_aarch64 ? ISA_A64
		       : from->isa == ocsd_isa_arm   ? ISA_A32
						     : ISA_T32,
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
	struct trace_context context = {
		.is_64_bit = from->bits64,
		.has_context_id = from->ctxt_id_valid,
		.has_vmid = from->vmid_valid,
		.context_id = from->context_id,
		.vmid = from->vmid,
	};

	if (from->el_valid && from->exception_level != ocsd_EL_unknown)
		context.state = CONTEXT_LEVEL_KNOWN | (from->exception_level & CONTEXT_LEVEL);
	if (from->security_level == ocsd_sec_secure || from->security_level == ocsd_sec_root)
		context.state |= CONTEXT_SECURE;
	else if (from->security_level == ocsd_sec_realm)
		context.state |= CONTEXT_REALM;
	return context;
}

static bool translate_loss(unsync_info_t reason, struct element *element)
{
	element->kind = ELEMENT_LOST;
	element->number = reason == UNSYNC_OVERFLOW || reason == UNSYNC_DISCARD ? GAP_OVERFLOW
										: GAP_BAD_PACKET;
	return reason != UNSYNC_INIT_DECODER && reason != UNSYNC_RESET_DECODER;
}

/* Returns false for what has no element here. Timestamps are cs-order's. */
static bool translate(const struct opencsd *opencsd, const ocsd_generic_trace_elem *from,
		      struct element *element)
{
	switch (from->elem_type) {
	case OCSD_GEN_TRC_ELEM_INSTR_RANGE:
		return translate_range(from, element);
	case OCSD_GEN_TRC_ELEM_I_RANGE_NOPATH:
		element->kind = ELEMENT_NO_PATH;
		element->value = from->num_instr_range;
		return true;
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
		return true;
	case OCSD_GEN_TRC_ELEM_EXCEPTION_RET:
		element->kind = ELEMENT_EXCEPTION_RETURN;
		return true;
	case OCSD_GEN_TRC_ELEM_TRACE_ON:
		/* ETMv4 has reported its overflow already, as a loss of sync. */
		if (from->trace_on_reason == TRACE_ON_OVERFLOW && !source_is_etm4(&opencsd->source))
			return translate_loss(UNSYNC_OVERFLOW, element);
		element->kind = ELEMENT_TRACE_ON;
		return true;
	case OCSD_GEN_TRC_ELEM_NO_SYNC:
		return translate_loss(from->unsync_eot_info, element);
	case OCSD_GEN_TRC_ELEM_ADDR_UNKNOWN:
		element->kind = ELEMENT_LOST;
		element->number = GAP_UNSYNCED;
		return true;
	case OCSD_GEN_TRC_ELEM_EVENT:
		element->kind = ELEMENT_EVENT;
		element->number = from->trace_event.ev_type == EVENT_NUMBERED
					  ? from->trace_event.ev_number
					  : 0;
		return true;
	case OCSD_GEN_TRC_ELEM_MEMTRANS:
		element->kind = ELEMENT_TRANSACTION;
		element->number = (uint16_t)from->mem_trans;
		return from->mem_trans <= OCSD_MEM_TRANS_FAIL;
	default:
		return false;
	}
}

/* An ETMv4 timestamp's count is part of the next cycle count packet's, and must not add to it. */
static bool counts_cycles(const struct opencsd *opencsd, const ocsd_generic_trace_elem *from)
{
	return from->elem_type == OCSD_GEN_TRC_ELEM_CYCLE_COUNT ||
	       (from->has_cc && !source_is_etm4(&opencsd->source));
}

static ocsd_datapath_resp_t on_element(const void *context, const ocsd_trc_index_t index,
				       UNUSED const uint8_t id, const ocsd_generic_trace_elem *from)
{
	struct opencsd *opencsd = (struct opencsd *)context;
	struct element element = { .index = index };

	if (from->elem_type == OCSD_GEN_TRC_ELEM_NO_SYNC)
		opencsd->guard.synced = false;
	if (opencsd->priming)
		return OCSD_RESP_CONT;
	if (translate(opencsd, from, &element))
		opencsd->client->element(opencsd->self, &element);
	if (counts_cycles(opencsd, from))
		opencsd->client->element(opencsd->self,
					 &(struct element){ .kind = ELEMENT_CYCLES,
							    .index = index,
							    .value = from->cycle_count });

	/* OpenCSD keeps its cached code when the new context is part of an exception packet. */
	if (from->elem_type == OCSD_GEN_TRC_ELEM_PE_CONTEXT)
		opencsd->context_index = index;
	else if (from->elem_type == OCSD_GEN_TRC_ELEM_EXCEPTION && opencsd->context_index == index)
		opencsd_forget_code(opencsd);
	return OCSD_RESP_CONT;
}

static int level_of(ocsd_mem_space_acc_t space)
{
	/* Debian 12's OpenCSD has no names for the spaces of realms and root. */
	enum {
		EL1_REALM = 0x20,
		EL2_REALM = 0x40,
		ROOT = 0x80
	};

	switch ((unsigned)space) {
	case OCSD_MEM_SPACE_EL1S:
	case OCSD_MEM_SPACE_EL1N:
	case EL1_REALM:
		return 1;
	case OCSD_MEM_SPACE_EL2S:
	case OCSD_MEM_SPACE_EL2:
	case EL2_REALM:
		return 2;
	case OCSD_MEM_SPACE_EL3:
		return 3;
	case ROOT: /* asked for whatever the level */
	default:
		return LEVEL_UNKNOWN;
	}
}

static uint32_t on_read(const void *context, const ocsd_vaddr_t address,
			const ocsd_mem_space_acc_t space, const uint32_t size, uint8_t *to)
{
	const struct opencsd *opencsd = context;

	if (opencsd->priming)
		return 0;
	return (uint32_t)opencsd->client->read(opencsd->self, address, level_of(space), to, size);
}

static ocsd_err_t attach_memory(struct opencsd *opencsd)
{
	return ocsd_dt_add_callback_mem_acc(opencsd->tree, 0, UINT64_MAX, OCSD_MEM_SPACE_ANY,
					    on_read, opencsd);
}

static ocsd_err_t attach_client(struct opencsd *opencsd)
{
	return ocsd_dt_set_gen_elem_outfn(opencsd->tree, on_element, opencsd)
		       ?: attach_memory(opencsd) ?: source_is_etm4(&opencsd->source) ? opencsd_attach_guard(opencsd) : OCSD_OK;
}

struct error *opencsd_open_decoder(struct opencsd **opened, const struct source_record *source,
				   const struct opencsd_client *client, void *self)
{
	struct opencsd initial = { .source = *source, .self = self, .client = client };

	/* OpenCSD cannot follow atoms that stand for loads and stores, but does not say so. */
	if (source_is_etm4(source) && source->config & source->idr0 & TRCCONFIGR_LOADS_AND_STORES)
		return error_new("it traces loads and stores, which OpenCSD cannot decode");

	/* Left to recover by itself, OpenCSD goes on with elements that it has just freed. */
	int halting = source_is_etm4(source) ? OCSD_OPFLG_PKTDEC_HALT_BAD_PKTS : 0;

	etm4_grammar_init(&initial.grammar, source);
	return opencsd_tree_open(opened, &initial, OCSD_CREATE_FLG_FULL_DECODER | halting,
				 attach_client);
}

void opencsd_forget_code(struct opencsd *opencsd)
{
	ocsd_dt_remove_mem_acc(opencsd->tree, 0, OCSD_MEM_SPACE_ANY);
	attach_memory(opencsd);
}

/*
 * A reset leaves OpenCSD its last address and context IDs. An exception that came before the next
 * address would make it invent a range from there. So each trace starts from the same state: the
 * highest address, from which no range can lead, and IDs that no thread has.
 */
void opencsd_prime(struct opencsd *opencsd)
{
	uint8_t script[ETM4_SCRIPT_SIZE], *end = etm4_put_sync(script);

	end = etm4_put_start(end, &opencsd->grammar, ETM4_NOWHERE, ISA_A64);
	/* With speculation, nothing takes effect until it is committed. */
	end = etm4_put_atom(end);
	if (opencsd->source.idr8)
		end = etm4_put_commit(end);
	opencsd->priming = true;
	opencsd_tree_feed(opencsd, &(struct bytes){ script, (size_t)(end - script) });
	opencsd_tree_reset(opencsd);
	opencsd->priming = false;
}
