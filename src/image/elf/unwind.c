#include "image/elf/unwind.h"

#include <dwarf.h>

#include "image/elf/dwarf_cursor.h"
#include "image/elf/sections.h"

#define EXIDX_CANTUNWIND 1

struct eh_frame {
	struct bytes bytes;
	uint64_t address;
	size_t pointer_size;
};

/* Sets `overrun` for an encoding that it does not know. */
static uint64_t take_pointer(const struct eh_frame *frame, struct cursor *cursor, uint8_t encoding)
{
	uint64_t place = frame->address + (uint64_t)(cursor->at - frame->bytes.data), value;
	unsigned format = encoding & 7, base = encoding & 0x70;
	size_t size = format == DW_EH_PE_udata2 ? 2 : format == DW_EH_PE_udata4 ? 4 : 8;

	if (format > DW_EH_PE_udata8 || (base && base != DW_EH_PE_pcrel)) {
		cursor->overrun = true;
		return 0;
	}
	if (format == DW_EH_PE_absptr) {
		value = cursor_integer(cursor, frame->pointer_size);
	} else if (format == DW_EH_PE_uleb128) {
		value = cursor_leb128(cursor, encoding & DW_EH_PE_signed);
	} else {
		value = cursor_integer(cursor, size);
		if (encoding & DW_EH_PE_signed && size < 8 && value >> (size * 8 - 1))
			value |= UINT64_MAX << size * 8;
	}
	return base ? place + value : value;
}

/* How the FDEs of the CIE at this offset give their addresses. */
static uint8_t encoding_in_cie(const struct eh_frame *frame, uint64_t offset)
{
	size_t unused;
	struct cursor rest = cursor_over(frame->bytes.data + offset, frame->bytes.size - offset);
	struct cursor cie = cursor_dwarf_entry(&rest, &unused);

	cie.left = MIN(cie.left, 256); /* many FDEs share it, so a damaged one must not be slow */

	uint32_t id = cursor_u32(&cie);
	uint8_t version = cursor_u8(&cie);
	const char *augmentation = cursor_string(&cie);

	if (*augmentation != 'z')
		return id || *augmentation ? DW_EH_PE_omit : DW_EH_PE_absptr;
	cursor_take(&cie, version >= 4 ? 2 : 0);
	/* The two alignments, the return address's register, and the augmentation's size. */
	for (int i = 0; i < 4; i++)
		cursor_leb128(&cie, false);
	for (; *augmentation && *augmentation != 'R'; augmentation++) {
		if (*augmentation == 'P')
			take_pointer(frame, &cie, cursor_u8(&cie));
		if (*augmentation == 'L')
			cursor_u8(&cie);
	}
	return id || cie.overrun ? DW_EH_PE_omit
	       : *augmentation	 ? cursor_u8(&cie)
				 : DW_EH_PE_absptr;
}

static void add_eh_frame(range_vec *functions, const struct binary *binary)
{
	Elf_Scn *section = section_named(binary->elf, ".eh_frame");
	struct eh_frame frame = { section_bytes(section), section_header(section).sh_addr,
				  binary->machine == EM_AARCH64 ? 8 : 4 };
	size_t unused;

	for (struct cursor rest = cursor_over(frame.bytes.data, frame.bytes.size); rest.left;) {
		struct cursor fde = cursor_dwarf_entry(&rest, &unused);
		uint64_t offset = frame.bytes.size - rest.left - fde.left;
		uint32_t to_cie = cursor_u32(&fde);

		if (!to_cie || to_cie > offset)
			continue;

		uint8_t encoding = encoding_in_cie(&frame, offset - to_cie);
		uint64_t start = take_pointer(&frame, &fde, encoding) & ~UINT64_C(1);
		uint64_t size = take_pointer(&frame, &fde, encoding & 0xf);

		if (!fde.overrun)
			ranges_add(functions, start, add_saturating(start, size), 0);
	}
}

static uint32_t exidx_start(struct bytes table, uint64_t address, size_t at)
{
	return (uint32_t)(address + at + (uint64_t)((int32_t)(load32(table.data + at) << 1) >> 1)) &
	       ~1U;
}

static uint64_t end_of_section_at(const struct binary *binary, uint64_t address)
{
	section_each(section, binary->elf) {
		GElf_Shdr header = section_header(section);

		if (header.sh_flags & SHF_EXECINSTR && address - header.sh_addr < header.sh_size)
			return header.sh_addr + header.sh_size;
	}
	return address;
}

/*
 * An entry lasts until the next. The linker gives one that cannot unwind to all code without one.
 */
static void add_exidx(range_vec *functions, const struct binary *binary)
{
	Elf_Scn *section = section_named(binary->elf, ".ARM.exidx");
	struct bytes table = section_bytes(section);
	uint64_t address = section_header(section).sh_addr;

	for (size_t at = 0; at + 8 <= table.size; at += 8) {
		uint64_t start = exidx_start(table, address, at);

		if (load32(table.data + at + 4) != EXIDX_CANTUNWIND)
			ranges_add(functions, start,
				   at + 16 <= table.size ? exidx_start(table, address, at + 8)
							 : end_of_section_at(binary, start),
				   0);
	}
}

void unwind_add_functions(range_vec *functions, const struct binary *binary)
{
	add_eh_frame(functions, binary);
	add_exidx(functions, binary);
}
