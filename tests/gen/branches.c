/* Encodings are from the Arm Architecture Reference Manual (DDI 0487), user level only. */
#include "branches.h"

enum {
	PC = 15,
	ALWAYS = 14
};

static uint32_t field(uint32_t code, unsigned high, unsigned low)
{
	return code >> low & (BIT(high - low + 1) - 1);
}

static uint64_t sign_extend(uint64_t value, unsigned bits)
{
	return (value ^ BIT(bits - 1)) - BIT(bits - 1);
}

static struct branch direct(uint64_t address, bool thumb, bool link, bool conditional)
{
	return (struct branch){ BRANCH_DIRECT, link, conditional, { address, thumb } };
}

static struct branch plain(enum branch_kind kind, bool link)
{
	return (struct branch){ .kind = kind, .link = link };
}

struct branch branch_a64(uint32_t code, uint64_t address)
{
	if (field(code, 30, 26) == 0x05) /* B, BL */
		return direct(address + 4 * sign_extend(field(code, 25, 0), 26), false, code >> 31,
			      false);
	if (field(code, 31, 24) == 0x54 || field(code, 30, 25) == 0x1a) /* B.cond, CBZ, CBNZ */
		return direct(address + 4 * sign_extend(field(code, 23, 5), 19), false, false,
			      true);
	if (field(code, 30, 25) == 0x1b) /* TBZ, TBNZ */
		return direct(address + 4 * sign_extend(field(code, 18, 5), 14), false, false,
			      true);
	if (field(code, 31, 25) == 0x6b) /* BR, BLR, RET, with or without authentication */
		return plain(BRANCH_INDIRECT, field(code, 23, 21) == 1);
	if ((code & 0xfffff0ff) == 0xd50330df)
		return plain(BRANCH_ISB, false);
	return plain((code & 0xffe0001f) == 0xd4000001 ? BRANCH_SVC : BRANCH_NONE, false);
}

static bool a32_writes_pc(uint32_t code)
{
	bool load = field(code, 20, 20), to_pc = field(code, 15, 12) == PC;
	bool comparison_or_other = field(code, 24, 23) == 2;

	switch (field(code, 27, 25)) {
	case 0: /* data processing with a register, unless a multiply or a halfword access */
		return to_pc && !comparison_or_other && (code & 0x90) != 0x90;
	case 1: /* data processing with an immediate */
		return to_pc && !comparison_or_other;
	case 2: /* LDR with an immediate */
		return to_pc && load;
	case 3: /* LDR with a register, unless a media instruction */
		return to_pc && load && !field(code, 4, 4);
	case 4: /* LDM */
		return load && field(code, PC, PC);
	default:
		return false;
	}
}

struct branch branch_a32(uint32_t code, uint32_t address)
{
	uint32_t condition = field(code, 31, 28), bit24 = field(code, 24, 24);
	uint32_t target = address + 8 + 4 * sign_extend(field(code, 23, 0), 24);
	struct branch branch = { 0 };

	if (condition > ALWAYS && field(code, 27, 25) == 5) /* BLX */
		return direct(target + 2 * bit24, true, true, false);
	if (condition > ALWAYS)
		return plain(code >> 4 == 0xf57ff06 ? BRANCH_ISB : BRANCH_NONE, false);

	if (field(code, 27, 25) == 5) /* B, BL */
		branch = direct(target, false, bit24, false);
	else if (field(code, 27, 6) == 0x12fff << 2 && field(code, 5, 4)) /* BX, BXJ, BLX */
		branch = plain(BRANCH_INDIRECT, field(code, 5, 4) == 3);
	else if (a32_writes_pc(code))
		branch = plain(BRANCH_INDIRECT, false);
	else if (field(code, 27, 24) == 15)
		branch = plain(BRANCH_SVC, false);
	branch.conditional = condition != ALWAYS;
	return branch;
}

unsigned t32_size(uint16_t first)
{
	return first >> 11 >= 0x1d ? 4 : 2;
}

unsigned t32_it_length(unsigned mask)
{
	return mask & 15 ? 4 - __builtin_ctz(mask) : 0;
}

static struct branch t32_relative(uint32_t address, uint64_t halfwords, bool conditional)
{
	return direct((uint32_t)(address + 4 + 2 * halfwords), true, false, conditional);
}

static struct branch t32_narrow(uint16_t code, uint32_t address)
{
	if (code >> 8 == 0xdf)
		return plain(BRANCH_SVC, false);
	if (code >> 12 == 0xd && field(code, 11, 8) < ALWAYS) /* B.cond */
		return t32_relative(address, sign_extend(field(code, 7, 0), 8), true);
	if (code >> 11 == 0x1c) /* B */
		return t32_relative(address, sign_extend(field(code, 10, 0), 11), false);
	if ((code & 0xf500) == 0xb100) /* CBZ, CBNZ */
		return t32_relative(address, field(code, 9, 9) << 5 | field(code, 7, 3), true);
	if (code >> 8 == 0x47) /* BX, BLX */
		return plain(BRANCH_INDIRECT, field(code, 7, 7));
	if (code >> 8 == 0xbd || (code & 0xfd87) == 0x4487) /* POP, ADD or MOV to the PC */
		return plain(BRANCH_INDIRECT, false);
	return plain(BRANCH_NONE, false);
}

/* The group "branches and miscellaneous control". */
static struct branch t32_control(uint16_t first, uint16_t second, uint32_t address)
{
	uint32_t sign = field(first, 10, 10), j1 = field(second, 13, 13),
		 j2 = field(second, 11, 11);
	bool link = field(second, 14, 14), stays_thumb = field(second, 12, 12);

	if (link || stays_thumb) { /* B, BL, BLX */
		uint32_t high =
			sign << 12 | (j1 == sign) << 11 | (j2 == sign) << 10 | field(first, 9, 0);
		uint32_t base = stays_thumb ? address + 4 : (address + 4) & ~3U;

		base += 2 * sign_extend(high << 11 | field(second, 10, 0), 24);
		return direct(base, stays_thumb, link, false);
	}
	if (field(first, 9, 6) < ALWAYS) { /* B.cond */
		uint32_t high = sign << 8 | j2 << 7 | j1 << 6 | field(first, 5, 0);

		return t32_relative(address, sign_extend(high << 11 | field(second, 10, 0), 20),
				    true);
	}
	return plain(first == 0xf3bf && second >> 4 == 0x8f6 ? BRANCH_ISB : BRANCH_NONE, false);
}

struct branch branch_t32(uint16_t first, uint16_t second, uint32_t address)
{
	if (t32_size(first) == 2)
		return t32_narrow(first, address);
	if (first >> 11 == 0x1e && second >> 15)
		return t32_control(first, second, address);

	bool table_branch = first >> 4 == 0xe8d && second >> 5 == 0x780;
	bool load = (first & 0xff70) == 0xf850 && second >> 12 == PC;
	bool load_multiple = (first & 0xfe50) == 0xe810 && second >> PC;
	return plain(table_branch || load || load_multiple ? BRANCH_INDIRECT : BRANCH_NONE, false);
}
