#include "print/disasm.h"

#include <capstone/capstone.h>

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

char *disassemble(struct disassembler *disassembler, const struct site *site)
{
	csh *handle = &disassembler->handles[site->isa];
	cs_insn *decoded;

	if (!cs_disasm(handle_for(disassembler, site->isa), site->code, site->size, site->address,
		       1, &decoded))
		return as_directive(site);

	char *text = xasprintf("%s%s%s", decoded->mnemonic, *decoded->op_str ? " " : "",
			       decoded->op_str);

	/* A handle would apply an IT's conditions to whatever it is given next. */
	bool opens_it_block = site->isa == ISA_T32 && decoded->id == ARM_INS_IT;

	cs_free(decoded, 1);
	if (opens_it_block)
		cs_close(handle);
	return text;
}

void disassembler_free(struct disassembler *disassembler)
{
	for (size_t isa = 0; isa < ISA_COUNT; isa++)
		if (disassembler->handles[isa])
			cs_close(&disassembler->handles[isa]);
}
