#include "image/elf/line_program.h"

#include <dwarf.h>

#include "image/elf/dwarf_cursor.h"

struct line_program {
	struct cursor code;
	uint8_t instruction_size, line_range, opcode_base;
	int8_t line_base;
	const uint8_t *operand_counts; /* from opcode 1 */
	struct line_state initial, state;
};

static bool read_header(struct cursor section, struct line_program *program)
{
	size_t offset_size;

	program->code = cursor_dwarf_entry(&section, &offset_size);

	uint16_t version = cursor_u16(&program->code);

	if (version >= 5)
		cursor_take(&program->code, 2); /* the sizes of addresses and segments */

	struct cursor header =
		cursor_part(&program->code, cursor_integer(&program->code, offset_size));

	program->instruction_size = cursor_u8(&header);
	if (version >= 4)
		cursor_take(&header, 1); /* operations in a VLIW instruction */
	program->initial =
		(struct line_state){ .file = 1, .number = 1, .is_statement = cursor_u8(&header) };
	program->state = program->initial;
	program->line_base = (int8_t)cursor_u8(&header);
	program->line_range = cursor_u8(&header);
	program->opcode_base = cursor_u8(&header);
	program->operand_counts = cursor_take(&header, program->opcode_base - 1U);
	return version >= 2 && version <= 5 && program->line_range && !header.overrun;
}

static void run_extended(struct line_program *program, line_state_vec *rows)
{
	struct cursor operands = cursor_part(&program->code, cursor_leb128(&program->code, false));
	uint8_t opcode = cursor_u8(&operands);

	if (opcode == DW_LNE_set_address)
		program->state.address = cursor_integer(&operands, MIN(operands.left, 8));
	if (opcode == DW_LNE_end_sequence) {
		program->state.ends_sequence = true;
		vec_push(rows, program->state);
		program->state = program->initial;
	}
}

static uint64_t special_advance(const struct line_program *program, uint8_t opcode)
{
	return (uint64_t)(opcode - program->opcode_base) / program->line_range *
	       program->instruction_size;
}

static void run_standard(struct line_program *program, uint8_t opcode, line_state_vec *rows)
{
	struct line_state *state = &program->state;

	switch (opcode) {
	case DW_LNS_copy:
		vec_push(rows, *state);
		break;
	case DW_LNS_advance_pc:
		state->address += cursor_leb128(&program->code, false) * program->instruction_size;
		break;
	case DW_LNS_advance_line:
		state->number += (uint32_t)cursor_leb128(&program->code, true);
		break;
	case DW_LNS_set_file:
		state->file = (uint32_t)cursor_leb128(&program->code, false);
		break;
	case DW_LNS_negate_stmt:
		state->is_statement = !state->is_statement;
		break;
	case DW_LNS_const_add_pc:
		state->address += special_advance(program, UINT8_MAX);
		break;
	case DW_LNS_fixed_advance_pc:
		state->address += cursor_u16(&program->code);
		break;
	default:
		for (unsigned i = 0; i < program->operand_counts[opcode - 1]; i++)
			cursor_leb128(&program->code, false);
	}
}

void line_program_run(struct bytes debug_line, uint64_t offset, line_state_vec *rows)
{
	struct line_program program;

	rows->count = 0;
	if (offset >= debug_line.size ||
	    !read_header(cursor_over(debug_line.data + offset, debug_line.size - offset), &program))
		return;
	while (program.code.left) {
		uint8_t opcode = cursor_u8(&program.code);

		if (!opcode) {
			run_extended(&program, rows);
		} else if (opcode < program.opcode_base) {
			run_standard(&program, opcode, rows);
		} else {
			program.state.address += special_advance(&program, opcode);
			program.state.number +=
				(uint32_t)(program.line_base +
					   (opcode - program.opcode_base) % program.line_range);
			vec_push(rows, program.state);
		}
	}
	while (rows->count && !vec_last(rows)->ends_sequence)
		rows->count--;
}
