/*
 * Runs a DWARF line program, of version 2 to 5. libdw sorts the rows of all sequences together,
 * which mixes those of a function that the linker dropped with those of the code that it kept.
 */
#pragma once

#include "base/vec.h"

struct line_state {
	uint64_t address;
	uint32_t file, number;
	bool is_statement;
	bool ends_sequence;
};

typedef VEC(struct line_state) line_state_vec;

/* Sets `rows` to those of the program at `offset` in .debug_line, as far as it is intact. */
void line_program_run(struct bytes debug_line, uint64_t offset, line_state_vec *rows);
