/* Capstone, for A64, A32 and T32. */
#pragma once

#include "report/place.h"

/* A zeroed one is ready for use. */
struct disassembler {
	size_t handles[ISA_COUNT];
};

/* The site's instruction as text, which the caller frees. One that is unknown comes as `.inst`. */
char *disassemble(struct disassembler *disassembler, const struct site *site);
void disassembler_free(struct disassembler *disassembler);
