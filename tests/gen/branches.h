/* Which instructions get an atom in the trace, for A64, A32 and T32. */
#pragma once

#include "packets.h"

enum branch_kind {
	BRANCH_NONE,
	BRANCH_DIRECT,
	BRANCH_INDIRECT,
	BRANCH_ISB, /* not a branch, but traced as one */
	BRANCH_SVC, /* has no atom: an exception follows */
};

struct branch {
	enum branch_kind kind;
	bool link, conditional;
	struct location target; /* of a direct branch */
};

struct branch branch_a64(uint32_t code, uint64_t address);
struct branch branch_a32(uint32_t code, uint32_t address);
/* second is ignored after a 16-bit instruction. The caller accounts for IT blocks. */
struct branch branch_t32(uint16_t first, uint16_t second, uint32_t address);
unsigned t32_size(uint16_t first);
/* How many instructions are left in the IT block, from an IT opcode's or ITSTATE's low bits. */
unsigned t32_it_length(unsigned mask);
