#include "flow/disasm.h"

#include <capstone/capstone.h>

#define IT_OPCODE 0xbf

static csh handle_for(struct disassembler *disassembler, enum isa isa)
{
	csh *handle = &disassembler->handles[isa];

	if (!*handle)
		cs_open(isa == ISA_A64 ? CS_ARCH_ARM64 : CS_ARCH_ARM,
			isa == ISA_T32 ? CS_MODE_THUMB : CS_MODE_ARM, handle);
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

uint8_t it_state_at(const struct catalog *catalog, struct place place)
{
	const struct block *block = &catalog->blocks.items[place.block];
	const uint8_t *code = block_code(catalog, block);
	uint8_t state = 0;

	if (block->isa != ISA_T32 || !code)
		return 0;
	for (uint32_t at = 0; at < place.at; at += block_instruction_size(catalog, block, at)) {
		/* ITAdvance(), in the Arm Architecture Reference Manual */
		state = state & 7 ? (state & 0xe0) | (state << 1 & 0x1f) : 0;
		if (is_it(code + at))
			state = code[at];
	}
	return state;
}

char *disassemble(struct disassembler *disassembler, const struct site *site, uint8_t it_state)
{
	/* An IT for this instruction alone gives Capstone its condition. */
	uint8_t code[2 + sizeof(site->code)] = { (it_state & 0xf0) | 8, IT_OPCODE };
	size_t before = it_state ? 1 : 0, lead = 2 * before;
	cs_insn *decoded = NULL;

	memcpy(code + lead, site->code, site->size);

	size_t count = cs_disasm(handle_for(disassembler, site->isa), code, lead + site->size,
				 site->address - lead, before + 1, &decoded);
	const cs_insn *own = count > before ? &decoded[before] : NULL;
	char *text = own ? xasprintf("%s%s%s", own->mnemonic, *own->op_str ? " " : "", own->op_str)
			 : as_directive(site);

	if (count)
		cs_free(decoded, count);
	/* A handle would apply an IT's unused conditions to whatever it is given next. */
	if (site->isa == ISA_T32 && (it_state || is_it(site->code)))
		cs_close(&disassembler->handles[ISA_T32]);
	return text;
}

void disassembler_free(struct disassembler *disassembler)
{
	for (size_t isa = 0; isa < ISA_COUNT; isa++)
		if (disassembler->handles[isa])
			cs_close(&disassembler->handles[isa]);
}
