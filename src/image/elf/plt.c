/*
 * The size and order of PLT entries depend on the linker and its options. So each entry is
 * recognised by its instructions, which give the GOT slot that it jumps through, and is named by
 * that slot's relocation.
 */
#include "image/elf/sections.h"
#include "image/elf/symbols.h"

#define A64_BTI_C 0xd503245f
#define A64_BR_X17 0xd61f0220
#define A64_NOP 0xd503201f
#define T32_BX_PC 0x4778

struct plt {
	uint64_t address;
	struct bytes code;
};

/* Its bounds count instructions from the start of the PLT. */
struct plt_entry {
	size_t first, end;
	uint64_t slot;
};

struct got_slot {
	uint64_t address;
	const char *name;
};

static uint32_t word(const struct plt *plt, size_t index)
{
	return index < plt->code.size / 4 ? load32(plt->code.data + index * 4) : 0;
}

/* [bti c]; adrp x16, page; ldr x17, [x16, offset]; add x16, ...; [autia1716]; br x17; [nop] */
static bool match_a64(const struct plt *plt, size_t at, struct plt_entry *entry)
{
	uint32_t adrp = word(plt, at), ldr = word(plt, at + 1);
	size_t branch = word(plt, at + 3) == A64_BR_X17 ? at + 3 : at + 4;

	if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211 ||
	    word(plt, branch) != A64_BR_X17)
		return false;

	int32_t pages = (int32_t)((adrp >> 5 << 2 | (adrp >> 29 & 3)) << 11) >> 11;

	entry->slot = ((plt->address + at * 4) & ~UINT64_C(0xfff)) + (uint64_t)pages * 0x1000 +
		      (ldr >> 10 & 0xfff) * 8;
	entry->first = at - (word(plt, at - 1) == A64_BTI_C);
	for (entry->end = branch + 1; word(plt, entry->end) == A64_NOP;)
		entry->end++;
	return true;
}

static uint32_t a32_immediate(uint32_t instruction)
{
	uint32_t value = instruction & 0xff, rotation = (instruction >> 8 & 0xf) * 2;

	return value >> rotation | value << (-rotation & 31);
}

/* [bx pc, from Thumb]; add ip, pc, n; add ip, ip, n ...; ldr pc, [ip, n]! */
static bool match_a32(const struct plt *plt, size_t at, struct plt_entry *entry)
{
	uint32_t slot = (uint32_t)(plt->address + at * 4 + 8);
	size_t next = at;

	if (word(plt, at) >> 12 != 0xe28fc)
		return false;
	do
		slot += a32_immediate(word(plt, next++));
	while (word(plt, next) >> 12 == 0xe28cc);
	*entry = (struct plt_entry){ .first = at - ((word(plt, at - 1) & 0xffff) == T32_BX_PC),
				     .end = next + 1,
				     .slot = slot + (word(plt, next) & 0xfff) };
	return word(plt, next) >> 12 == 0xe5bcf;
}

/* lld's, for a distant GOT: ldr ip, 1f; add ip, ip, pc; ldr pc, [ip]; 1: .word distance */
static bool match_a32_far(const struct plt *plt, size_t at, struct plt_entry *entry)
{
	*entry = (struct plt_entry){ .first = at,
				     .end = at + 4,
				     .slot = (uint32_t)(plt->address + at * 4 + 12 +
							word(plt, at + 3)) };
	return word(plt, at) == 0xe59fc004 && word(plt, at + 1) == 0xe08cc00f &&
	       word(plt, at + 2) == 0xe59cf000;
}

static bool match(const struct binary *binary, const struct plt *plt, size_t at,
		  struct plt_entry *entry)
{
	if (binary->machine == EM_AARCH64)
		return match_a64(plt, at, entry);
	return match_a32(plt, at, entry) || match_a32_far(plt, at, entry);
}

/* An indirect function is known by its resolver: the addend or, on AArch32, what the slot holds. */
static const char *indirect_name(const struct binary *binary, const struct relocation *relocation,
				 const struct symbols *functions)
{
	uint64_t resolver = (uint64_t)relocation->addend, offset, until = 0;

	if (binary->machine == EM_ARM && binary_offset_of(binary, relocation->offset, &offset) &&
	    offset + 4 <= binary->bytes.size)
		resolver = load32(binary->bytes.data + offset) & ~1u;

	const struct range *range = ranges_find(&functions->ranges, resolver, &until);

	return range && range->start == resolver ? functions->all.items[range->value].name : NULL;
}

static void read_slots(struct table *slots, const struct binary *binary, Elf_Scn *section,
		       const struct symbols *functions)
{
	struct symbol_table table = symbol_table_of(binary->elf, SHT_DYNSYM);
	bool a64 = binary->machine == EM_AARCH64;
	struct relocation relocation;
	struct table_symbol symbol;

	for (size_t i = 0; relocation_get(section, i, &relocation); i++) {
		const char *name;

		if (relocation.type == (a64 ? R_AARCH64_JUMP_SLOT : R_ARM_JUMP_SLOT))
			name = symbol_table_get(&table, relocation.symbol, &symbol) ? symbol.name
										    : NULL;
		else if (relocation.type == (a64 ? R_AARCH64_IRELATIVE : R_ARM_IRELATIVE))
			name = indirect_name(binary, &relocation, functions);
		else
			continue;
		((struct got_slot *)table_get(slots, &relocation.offset))->name = name;
	}
}

static void add(struct symbols *symbols, const struct plt *plt, size_t first, size_t end,
		char *name)
{
	vec_push(&symbols->strings, name);
	vec_push(&symbols->all, (struct symbol){ .address = plt->address + first * 4,
						 .size = (end - first) * 4,
						 .name = name });
}

static void add_entries(struct symbols *symbols, const struct binary *binary,
			const char *section_name, const struct table *slots)
{
	Elf_Scn *section = section_named(binary->elf, section_name);
	struct plt plt = { section_header(section).sh_addr, section_bytes(section) };
	size_t before = symbols->all.count;

	for (size_t at = 0; at < plt.code.size / 4; at++) {
		struct plt_entry entry;
		const struct got_slot *slot =
			match(binary, &plt, at, &entry) ? table_find(slots, &entry.slot) : NULL;

		if (!slot)
			continue;
		/* What precedes the first entry calls the dynamic linker. */
		if (symbols->all.count == before && entry.first)
			add(symbols, &plt, 0, entry.first, xstrdup(section_name));

		uint64_t offset = section_header(section).sh_offset + entry.first * 4;

		add(symbols, &plt, entry.first, entry.end,
		    slot->name ? xasprintf("%s@plt", slot->name)
			       : xasprintf("offset_%#" PRIx64 "@plt", offset));
	}
}

void symbols_add_plt(struct symbols *symbols, const struct binary *binary,
		     const struct symbols *functions)
{
	static const char *const tables[] = { ".rela.plt", ".rela.iplt", ".rela.dyn",
					      ".rel.plt",  ".rel.iplt",	 ".rel.dyn" };
	struct table slots = TABLE(struct got_slot, address);

	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		read_slots(&slots, binary, section_named(binary->elf, tables[i]), functions);
	add_entries(symbols, binary, ".plt", &slots);
	add_entries(symbols, binary, ".iplt", &slots);
	table_free(&slots);
}
