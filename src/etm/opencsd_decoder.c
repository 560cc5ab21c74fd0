/* OpenCSD's whole decoder: for ETMv3 and PTM, and as the walker's judge of instructions. */
#include "etm/opencsd_tree.h"

#define TRCIDR2_WFX_MODE (1u << 31)

/* The highest address that OpenCSD can read: above it, the bounds check of its cache wraps. */
#define LAST_READABLE (~UINT64_C(7))

/* OpenCSD asks for a page at a time, and a block is seldom longer than this. */
#define WALK_READ_SIZE 64

/* As little-endian bytes: RET in A64; and a word that is a branch in both A32 and T32. */
#define A64_BRANCH 0xd65f03c0
#define A32_T32_BRANCH 0xea00e000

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
	const struct opencsd *opencsd = context;
	struct element element = { .index = index };

	if (translate(from, &element))
		opencsd->client->element(opencsd->self, &element);
	if (from->has_cc)
		opencsd->client->element(opencsd->self,
					 &(struct element){ .kind = ELEMENT_CYCLES,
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

static ocsd_err_t attach_client(struct opencsd *opencsd)
{
	return ocsd_dt_set_gen_elem_outfn(opencsd->tree, on_element, opencsd)
		       ?: attach_memory(opencsd);
}

struct error *opencsd_open_decoder(struct opencsd **opened, const struct source_record *source,
				   const struct decoder_client *client, void *self)
{
	struct opencsd initial = { .source = *source, .self = self, .client = client };

	return opencsd_tree_open(opened, &initial, attach_client);
}

void opencsd_forget_code(struct opencsd *opencsd)
{
	ocsd_dt_remove_mem_acc(opencsd->tree, 0, OCSD_MEM_SPACE_ANY);
	attach_memory(opencsd);
}

/* It asks its questions by feeding a plain ETMv4 decoder an address and an atom. */
struct walker {
	struct opencsd *opencsd;

	/* The question being asked, and its answer. */
	code_reader *read;
	void *self;
	bool wants_target;
	struct walk walk;
};

static bool take_answer(void *self, const struct element *element)
{
	struct walker *walker = self;

	if (element->kind == ELEMENT_RANGE && walker->wants_target) {
		walker->walk.target = element->block.address;
		walker->walk.target_isa = element->block.isa;
	} else if (element->kind == ELEMENT_RANGE) {
		walker->walk.block = element->block;
		walker->walk.runs_off = false;
	} else if (element->kind == ELEMENT_UNREADABLE) {
		walker->walk.runs_off = true;
	}
	return true;
}

static size_t read_for_walk(void *self, uint64_t address, void *to, size_t size)
{
	struct walker *walker = self;

	if (!walker->wants_target)
		return walker->read(walker->self, address, to, MIN(size, WALK_READ_SIZE));

	/* Only the start of the range at the target matters, so it may as well end at once. */
	uint32_t branch = walker->walk.block.isa == ISA_A64 ? A64_BRANCH : A32_T32_BRANCH;

	memcpy(to, &branch, sizeof(branch));
	return sizeof(branch);
}

static bool wfx_takes_atom(const struct source_record *source)
{
	return source_is_etm4(source) && source->idr2 & TRCIDR2_WFX_MODE &&
	       etm4_version(source) >= 0x43;
}

unsigned walker_kind(const struct source_record *source)
{
	return (unsigned)wfx_takes_atom(source) << 1 | (source->profile == PROFILE_M);
}

struct walker *walker_new(const struct source_record *source)
{
	static const struct decoder_client client = { .element = take_answer,
						      .read = read_for_walk };
	static const uint8_t sync_and_info[] = { [ETM4_SYNC_SIZE - 1] = 0x80, 0x01, 0x00 };
	struct walker *walker = xcalloc(1, sizeof(*walker));

	/* The newest architecture serves all: an older core cannot run past its new branches. */
	struct source_record plain = {
		.protocol = PROTOCOL_ETM4,
		.profile = source->profile,
		.arch = CORE_AA64,
		.idr1 = 0x430,
		.idr2 = 8 | (wfx_takes_atom(source) ? TRCIDR2_WFX_MODE : 0),
	};

	error_free(opencsd_open_decoder(&walker->opencsd, &plain, &client, walker));
	opencsd_feed(must_have(walker->opencsd),
		     (struct bytes){ sync_and_info, sizeof(sync_and_info) });
	return walker;
}

void walker_free(struct walker *walker)
{
	if (walker)
		opencsd_close(walker->opencsd);
	free(walker);
}

struct walk walker_walk(struct walker *walker, uint64_t address, enum isa isa, code_reader *read,
			void *self)
{
	/* An address with a context, which makes OpenCSD drop the code it has cached; an E atom. */
	uint8_t script[] = { isa == ISA_T32 ? 0x86 : 0x85, [9] = isa == ISA_A64 ? 0x30 : 0x20,
			     0xf7 };

	*walker = (struct walker){
		.opencsd = walker->opencsd,
		.read = read,
		.self = self,
		.walk = { .block = { .address = address, .isa = (uint8_t)isa }, .runs_off = true },
	};
	if (address > LAST_READABLE)
		return walker->walk;
	memcpy(script + 1, &address, sizeof(address));
	script[1] = address >> (isa == ISA_T32 ? 1 : 2) & 0x7f;
	if (isa != ISA_T32)
		script[2] = address >> 9 & 0x7f;
	opencsd_feed(walker->opencsd, (struct bytes){ script, sizeof(script) });
	walker->wants_target =
		walker->walk.block.kind == BLOCK_JUMP || walker->walk.block.kind == BLOCK_CALL;
	if (walker->wants_target)
		opencsd_feed(walker->opencsd, (struct bytes){ script + sizeof(script) - 1, 1 });
	return walker->walk;
}
