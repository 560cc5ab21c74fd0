/* Capstone, for A64, A32 and T32. */
#pragma once

#include "flow/place.h"

/* A zeroed one is ready for use. */
struct disassembler {
	size_t handles[ISA_COUNT];
};

/* The architecture's ITSTATE, as far as the place's own block shows it; 0 outside an IT block. */
uint8_t it_state_at(const struct catalog *catalog, struct place place);

/* The site's instruction as text, which the caller frees. One that is unknown comes as `.inst`. */
char *disassemble(struct disassembler *disassembler, const struct site *site, uint8_t it_state);
void disassembler_free(struct disassembler *disassembler);
