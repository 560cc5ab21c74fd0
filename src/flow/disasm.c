#include "flow/disasm.h"

#include <capstone/capstone.h>

#define IT_OPCODE 0xbf

static bool is_m_profile(const struct catalog *catalog)
{
	for (size_t i = 0; catalog && i < catalog->sources.count; i++)
		if (catalog->sources.items[i].profile == PROFILE_M)
			return true;
	return false;
}

/* Armv8 added instructions to AArch32, and dropped others; Capstone knows one set at a time. */
static csh handle_for(struct disassembler *disassembler, enum isa isa, bool armv7)
{
	csh *handle = &disassembler->handles[isa][armv7];
	unsigned mode = armv7 ? 0 : CS_MODE_V8;

	if (*handle)
		return *handle;
	if (isa == ISA_T32)
		mode |= CS_MODE_THUMB | (is_m_profile(disassembler->catalog) ? CS_MODE_MCLASS : 0);
	if (isa == ISA_A64)
		cs_open(CS_ARCH_ARM64, CS_MODE_ARM, handle);
	else if (!cs_open(CS_ARCH_ARM, (cs_mode)mode, handle))
		cs_option(*handle, CS_OPT_DETAIL, CS_OPT_ON);
	return *handle;
}

static char *as_directive(const struct site *site)
{
	if (site->size == 2)
		return xasprintf(".inst.n 0x%04x", load16(site->code));
	if (site->isa == ISA_T32)
		return xasprintf(".inst.w 0x%04x%04x", load16(site->code), load16(site->code + 2));
	return xasprintf(".inst 0x%08x", load32(site->code));
}

static bool is_it(const uint8_t *code)
{
	return code[1] == IT_OPCODE && code[0] & 0xf;
}

uint8_t it_state_after(uint8_t state, const uint8_t *code)
{
	if (is_it(code))
		return code[0];
	/* ITAdvance(), in the Arm Architecture Reference Manual */
	return state & 7 ? (state & 0xe0) | (state << 1 & 0x1f) : 0;
}

uint8_t it_state_at(const struct catalog *catalog, struct place place)
{
	const struct block *block = &catalog->blocks.items[place.block];
	const uint8_t *code = block_code(catalog, block);
	uint8_t state = 0;

	if (block->isa != ISA_T32 || !code)
		return 0;
	for (uint32_t at = 0; at < place.at; at += block_instruction_size(catalog, block, at))
		state = it_state_after(state, code + at);
	return state;
}

static bool changes_pc_if(const cs_insn *instruction)
{
	const cs_arm *arm = &instruction->detail->arm;
	bool jumps =
		memchr(instruction->detail->groups, CS_GRP_JUMP, instruction->detail->groups_count);

	for (size_t i = 0; i < arm->op_count; i++)
		jumps |= arm->operands[i].type == ARM_OP_REG &&
			 arm->operands[i].reg == ARM_REG_PC &&
			 arm->operands[i].access & CS_AC_WRITE;
	return instruction->id == ARM_INS_CBZ || instruction->id == ARM_INS_CBNZ ||
	       (jumps && arm->cc != ARM_CC_AL && arm->cc != ARM_CC_INVALID);
}

struct instruction {
	char *text;		    /* NULL if Capstone does not know it */
	bool is_conditional_branch; /* set for AArch32 only */
};

static struct instruction decode_as(struct disassembler *disassembler, const struct site *site,
				    uint8_t it_state, bool armv7)
{
	/* An IT for this instruction alone gives Capstone its condition. */
	uint8_t code[2 + sizeof(site->code)] = { (it_state & 0xf0) | 8, IT_OPCODE };
	size_t before = it_state ? 1 : 0, lead = 2 * before;
	struct instruction found = { 0 };
	cs_insn *decoded = NULL;

	memcpy(code + lead, site->code, site->size);

	size_t count = cs_disasm(handle_for(disassembler, site->isa, armv7), code,
				 lead + site->size, site->address - lead, before + 1, &decoded);

	if (count > before) {
		const cs_insn *own = &decoded[before];

		found.text =
			xasprintf("%s%s%s", own->mnemonic, *own->op_str ? " " : "", own->op_str);
		found.is_conditional_branch = site->isa != ISA_A64 && changes_pc_if(own);
	}
	if (count)
		cs_free(decoded, count);
	/* A handle would apply an IT's unused conditions to whatever it is given next. */
	if (site->isa == ISA_T32 && (it_state || is_it(site->code)))
		cs_close(&disassembler->handles[ISA_T32][armv7]);
	return found;
}

static struct instruction decode(struct disassembler *disassembler, const struct site *site,
				 uint8_t it_state)
{
	struct instruction found = decode_as(disassembler, site, it_state, false);

	return found.text || site->isa == ISA_A64 ? found
						  : decode_as(disassembler, site, it_state, true);
}

char *disassemble(struct disassembler *disassembler, const struct site *site, uint8_t it_state)
{
	return decode(disassembler, site, it_state).text ?: as_directive(site);
}

bool is_conditional_branch(struct disassembler *disassembler, const struct site *site,
			   uint8_t it_state)
{
	uint32_t word = load32(site->code);

	/* B.cond and BC.cond; CBZ, CBNZ, TBZ and TBNZ; and the CB family, which Capstone lacks. */
	if (site->isa == ISA_A64)
		return (word & 0xff000000) == 0x54000000 || (word & 0x7c000000) == 0x34000000 ||
		       (word & 0x7e000000) == 0x74000000;

	struct instruction found = decode(disassembler, site, it_state);

	free(found.text);
	return found.is_conditional_branch;
}

void disassembler_free(struct disassembler *disassembler)
{
	for (size_t isa = 0; isa < ISA_COUNT; isa++)
		for (size_t armv7 = 0; armv7 < 2; armv7++)
			if (disassembler->handles[isa][armv7])
				cs_close(&disassembler->handles[isa][armv7]);
}
