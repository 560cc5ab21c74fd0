/* Capstone, for A64, A32 and T32. */
#pragma once

#include "flow/place.h"

/* Set the catalog, whose sources tell an M-profile core, and zero the rest. */
struct disassembler {
	const struct catalog *catalog;
	size_t handles[ISA_COUNT][2]; /* private */
};

/* The architecture's ITSTATE, as far as the place's own block shows it; 0 outside an IT block. */
uint8_t it_state_at(const struct catalog *catalog, struct place place);

/* A 32-bit T32 instruction begins with 0b11101, 0b11110 or 0b11111. */
static inline bool t32_is_wide(const uint8_t *code)
{
	return code[1] >= 0xe8;
}

/* ITSTATE after the T32 instruction at `code`. */
uint8_t it_state_after(uint8_t state, const uint8_t *code);

/* The site's instruction as text, which the caller frees. One that is unknown comes as `.inst`. */
char *disassemble(struct disassembler *disassembler, const struct site *site, uint8_t it_state);
bool is_conditional_branch(struct disassembler *disassembler, const struct site *site,
			   uint8_t it_state);
void disassembler_free(struct disassembler *disassembler);
