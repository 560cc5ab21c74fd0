#include "etm/walker.h"

#include "etm/opencsd.h"

#define TRCIDR2_WFX_MODE (1u << 31)

/* The highest address that OpenCSD can read: above it, the bounds check of its cache wraps. */
#define LAST_READABLE (~UINT64_C(7))

/* OpenCSD asks for a page at a time, and a block is seldom longer than this. */
#define WALK_READ_SIZE 64

#define JUDGEMENT_BITS 10

/* T32 instructions are written with their first halfword on top, as in the manuals. */
#define A64_RET 0xd65f03c0
#define A64_ERET 0xd69f03e0
#define A64_B_EQ 0x54000000
#define T32_POP_PC 0xf85dfb04
#define T32_LDR_PC 0xf8d0f000
#define T32_B_EQ 0xf0008000
#define T32_NOP 0xf3af8000

/* In memory, a branch in both A32 and T32. */
#define A32_T32_BRANCH 0xea00e000

static uint32_t older_a64(uint32_t word)
{
	/* Correction, until 1.5.1: RETAASPPC and RETABSPPC, and their forms with a register. */
	if ((word & 0xffc0001f) == 0x5500001f || (word & 0xfffffbe0) == 0xd65f0be0)
		return A64_RET;

	/* Correction, until a release after 1.6.1: TEXIT, which returns as ERET does. */
	if ((word & 0xfffffbff) == 0xd6ff03e0)
		return A64_ERET;

	/* Correction, until 1.6.1: CB<cc>, CBB<cc> and CBH<cc>, with an offset of nine bits. */
	if ((word & 0x7e000000) == 0x74000000)
		return A64_B_EQ | (word & 0x1fe0) | (word & 0x2000 ? 0xffe000 : 0);
	return word;
}

static uint32_t older_t32(uint32_t word)
{
	/* Correction, until 1.8.0 (pull request 73): WLS and WLSTP; LE and LETP, which go back. */
	if ((word & 0xff80f001) == 0xf000c001) {
		uint32_t halfwords = (word & 0x7fe) | (word >> 11 & 1);
		bool goes_back = (word >> 16 & 0xf) == 0xf && halfwords;

		return T32_B_EQ | (goes_back ? 0x043f2800 | (-halfwords & 0x7ff) : halfwords);
	}

	/* Correction: BXAUT, which is a return if it goes to LR. */
	if ((word & 0xfff00ff0) == 0xfb500f10)
		return (word >> 16 & 0xf) == 14 ? T32_POP_PC : T32_LDR_PC;

	/* Correction: CLRM with APSR is taken for an LDM that loads the PC. */
	return word >> 16 == 0xe89f ? T32_NOP : word;
}

static uint32_t swap_halves(uint32_t word)
{
	return word << 16 | word >> 16;
}

/* The code starts at an instruction. OpenCSD reads again for one that it cuts off. */
static void replace_newer_instructions(uint8_t *code, size_t size, enum isa isa)
{
	for (size_t at = 0; isa != ISA_A32 && at + 4 <= size;) {
		uint32_t word = load32(code + at);

		if (isa == ISA_T32 && !t32_is_wide((uint16_t)word)) {
			at += 2;
			continue;
		}
		word = isa == ISA_A64 ? older_a64(word) : swap_halves(older_t32(swap_halves(word)));
		memcpy(code + at, &word, sizeof(word));
		at += 4;
	}
}

/* It asks its questions by feeding a plain ETMv4 decoder an address and an atom. */
struct walker {
	struct opencsd *opencsd;

	/* The question being asked, and its answer. */
	code_reader *read;
	void *self;
	bool wants_target;
	struct walk walk;

	/* OpenCSD's answers about single A64 instructions, by a hash of the opcode. */
	struct judgement {
		uint32_t opcode;
		bool ends_block;
		uint8_t kind, flags;
		int32_t offset; /* to the target */
	} judgements[1 << JUDGEMENT_BITS];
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

	if (!walker->wants_target) {
		size = walker->read(walker->self, address, to, MIN(size, WALK_READ_SIZE));
		replace_newer_instructions(to, size, walker->walk.block.isa);
		return size;
	}

	/* Only the start of the range at the target matters, so it may as well end at once. */
	uint32_t branch = walker->walk.block.isa == ISA_A64 ? A64_RET : A32_T32_BRANCH;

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
	return wfx_takes_atom(source);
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
		.profile = PROFILE_A,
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

struct walk walker_ask(struct walker *walker, uint64_t address, enum isa isa, code_reader *read,
		       void *self)
{
	/* An address with a context, which makes OpenCSD drop the code it has cached; an E atom. */
	uint8_t script[] = { isa == ISA_T32 ? 0x86 : 0x85, [9] = isa == ISA_A64 ? 0x30 : 0x20,
			     0xf7 };

	walker->read = read;
	walker->self = self;
	walker->wants_target = false;
	walker->walk = (struct walk){ .block = { .address = address, .isa = (uint8_t)isa },
				      .runs_off = true };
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

static size_t read_opcode(void *opcode, uint64_t address, void *to, UNUSED size_t size)
{
	memcpy(to, opcode, sizeof(uint32_t));
	return address ? 0 : sizeof(uint32_t);
}

static const struct judgement *judge_a64(struct walker *walker, uint32_t opcode)
{
	struct judgement *judgement =
		&walker->judgements[opcode * 0x9e3779b1u >> (32 - JUDGEMENT_BITS)];

	if (judgement->opcode != opcode) {
		struct walk walk = walker_ask(walker, 0, ISA_A64, read_opcode, &opcode);

		*judgement = (struct judgement){ opcode, !walk.runs_off, walk.block.kind,
						 walk.block.flags, (int32_t)walk.target };
	}
	return judgement;
}

/* Returns a direct branch's offset in bytes, and clears its operands, which decide nothing else. */
static int64_t take_a64_offset(uint32_t *word)
{
	bool is_unconditional = (*word & 0x7c000000) == 0x14000000;
	unsigned low = is_unconditional ? 0 : 5, width;

	if (is_unconditional) /* B and BL */
		width = 26;
	else if ((*word & 0x7e000000) == 0x36000000) /* TBZ and TBNZ */
		width = 14;
	else if ((*word & 0x7e000000) == 0x34000000 || *word >> 24 == A64_B_EQ >> 24)
		width = 19;
	else
		return 0;

	int32_t offset = (int32_t)(*word << (32 - low - width)) >> (32 - width);

	*word &= is_unconditional ? 0xfc000000 : 0xff000000;
	return (int64_t)offset * 4;
}

/* In A64 only the group of branch, exception and system instructions can end a block. */
static bool ends_a64_block(struct walker *walker, uint32_t word, struct walk *walk)
{
	if ((word >> 26 & 7) != 5)
		return false;
	word = older_a64(word);

	int64_t offset = take_a64_offset(&word);
	const struct judgement *judgement = judge_a64(walker, word);

	if (!judgement->ends_block)
		return false;
	walk->block.kind = judgement->kind;
	walk->block.flags = judgement->flags;
	if (judgement->kind == BLOCK_JUMP || judgement->kind == BLOCK_CALL)
		walk->target = walk->block.address + walk->block.size - 4 +
			       (uint64_t)(offset + judgement->offset);
	return true;
}

struct walk walker_walk(struct walker *walker, uint64_t address, enum isa isa, code_reader *read,
			void *self)
{
	struct walk walk = { .block = { .address = address, .isa = ISA_A64 },
			     .target_isa = ISA_A64 };
	struct block_definition *block = &walk.block;
	uint8_t code[WALK_READ_SIZE];
	size_t size;

	if (isa != ISA_A64 || address > LAST_READABLE)
		return walker_ask(walker, address, isa, read, self);
	while (block->size < INT32_MAX &&
	       (size = read(self, address + block->size, code, sizeof(code))) >= 4) {
		for (size_t at = 0; at + 4 <= size; at += 4) {
			block->size += block->last_size = 4;
			block->count++;
			if (ends_a64_block(walker, load32(code + at), &walk))
				return walk;
		}
	}
	walk.runs_off = true;
	return walk;
}
