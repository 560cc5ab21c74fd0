#include "image/kernel/module.h"

#define MAX_MODULE_SIZE (128 * MIB)

static bool stays_loaded(const struct binary *file, Elf_Scn *section)
{
	return section_header(section).sh_flags & SHF_EXECINSTR &&
	       !starts_with(section_name(file->elf, section), ".init");
}

/* The kernel chooses the size of these, or by its configuration leaves them out. */
static bool has_unknown_size(const char *name)
{
	return strcmp(name, ".plt") == 0 || strcmp(name, ".text.ftrace_trampoline") == 0 ||
	       starts_with(name, ".exit");
}

struct listed_symbol {
	const char *name;
	uint64_t place;
	unsigned count;
};

/* Places each section that has a function whose name kallsyms lists once for this module. */
static void place_by_kallsyms(struct module *module)
{
	struct table listed = STRING_TABLE(struct listed_symbol);
	struct listed_symbol *entry;
	struct table_symbol symbol;

	vec_each(each, &kallsyms_symbols(module->kallsyms)->all) {
		if (each->address - module->address >= MAX_MODULE_SIZE ||
		    !kallsyms_is_of_module(each, module->path))
			continue;
		entry = table_get(&listed, each->name);
		entry->place = each->address - module->address;
		entry->count++;
	}
	for (size_t i = 0; symbol_table_get(&module->table, i, &symbol); i++)
		if ((entry = table_find(&listed, symbol.name)) && entry->count == 1 &&
		    entry->place >= symbol.value &&
		    stays_loaded(module->file, elf_getscn(module->file->elf, symbol.section)))
			module->sections.items[symbol.section] = entry->place - symbol.value;
	table_free(&listed);
}

/* The kernel lays the sections of code end to end, in the order of the file. */
void module_place(struct module *module)
{
	uint64_t next = 0;

	module->table = symbol_table_of(module->file->elf, SHT_SYMTAB);
	while (elf_getscn(module->file->elf, module->sections.count))
		vec_push(&module->sections, UNPLACED);
	if (module->kallsyms)
		place_by_kallsyms(module);
	section_each(section, module->file->elf) {
		GElf_Shdr header = section_header(section);
		uint64_t *place = &module->sections.items[elf_ndxscn(section)];

		if (!stays_loaded(module->file, section))
			continue;
		if (has_unknown_size(section_name(module->file->elf, section)))
			next = UNPLACED;
		if (*place == UNPLACED)
			*place = add_saturating(next, -next % MAX(header.sh_addralign, 1));
		if (add_saturating(*place, header.sh_size) > MAX_MODULE_SIZE)
			*place = UNPLACED;
		next = add_saturating(*place, header.sh_size);
	}
}

static uint64_t place_of(const struct module *module, size_t section)
{
	return section < module->sections.count ? module->sections.items[section] : UNPLACED;
}

static bool resolve(const struct module *module, uint32_t index, uint64_t *address)
{
	const struct symbol *found = NULL;
	struct table_symbol symbol;

	if (!symbol_table_get(&module->table, index, &symbol))
		return false;
	if (!symbol.undefined) {
		*address = module->address + place_of(module, symbol.section) + symbol.value;
		return place_of(module, symbol.section) != UNPLACED;
	}
	if (module->kallsyms &&
	    (found = symbols_global(kallsyms_symbols(module->kallsyms), symbol.name)))
		*address = found->address;
	else if (module->vmlinux && (found = symbols_global(module->vmlinux, symbol.name)))
		*address = found->address + module->vmlinux_slide;
	return found;
}

/* Puts a distance into the `bits` of a branch from bit `shift` up; false if it does not fit. */
static bool set_distance(uint8_t *instruction, int64_t distance, unsigned shift, unsigned bits)
{
	uint32_t mask = ((1u << bits) - 1) << shift;
	uint32_t value = (load32(instruction) & ~mask) | ((uint32_t)(distance / 4) << shift & mask);
	int64_t reach = INT64_C(2) << bits;

	memcpy(instruction, &value, sizeof(value));
	return distance >= -reach && distance < reach;
}

/* Returns whether the instruction is now as it ran, as far as the flow is concerned. */
static bool relocate(const struct module *module, const struct relocation *relocation,
		     uint8_t *instruction, uint64_t address)
{
	unsigned shift = 5, bits;
	uint64_t target;

	switch (relocation->type) {
	case R_AARCH64_CALL26:
	case R_AARCH64_JUMP26:
		shift = 0;
		bits = 26;
		break;
	case R_AARCH64_CONDBR19:
		bits = 19;
		break;
	case R_AARCH64_TSTBR14:
		bits = 14;
		break;
	case R_AARCH64_ADR_PREL_PG_HI21:
	case R_AARCH64_ADR_PREL_PG_HI21_NC:
		/* For Cortex-A53 erratum 843419, an ADRP that ends a page may become a branch. */
		return (address & 0xfff) < 0xff8;
	default:
		return true;
	}
	return resolve(module, relocation->symbol, &target) &&
	       set_distance(instruction, (int64_t)(target + (uint64_t)relocation->addend - address),
			    shift, bits);
}

/* `certain` has an entry for each instruction. */
static void apply_relocations(const struct module *module, Elf_Scn *relocations, byte_vec *code,
			      bool *certain)
{
	uint64_t place = place_of(module, section_header(relocations).sh_info);
	struct relocation relocation;

	for (size_t i = 0; place != UNPLACED && relocation_get(relocations, i, &relocation); i++) {
		uint64_t at = add_saturating(place, relocation.offset);

		if (add_saturating(at, 4) <= code->count &&
		    !relocate(module, &relocation, code->items + at, module->address + at))
			certain[at / 4] = false;
	}
}

struct binary *module_link(const struct module *module, range_vec *known)
{
	byte_vec code = { 0 };
	VEC(bool) certain = { 0 }; /* by instruction, and one more */

	if (module->file->machine != EM_AARCH64 || module->file->type != ET_REL)
		return NULL;
	section_each(section, module->file->elf) {
		uint64_t place = place_of(module, elf_ndxscn(section));
		struct bytes bytes =
			place == UNPLACED ? (struct bytes){ 0 } : section_bytes(section);

		if (!bytes.size)
			continue;
		(void)vec_at(&code, place + bytes.size - 1);
		(void)vec_at(&certain, code.count / 4);
		memcpy(vec_at(&code, place), bytes.data, bytes.size);
		memset(vec_at(&certain, place / 4), true, bytes.size / 4);
	}
	section_each(section, module->file->elf)
		apply_relocations(module, section, &code, certain.items);
	for (size_t first = 0, i = 0; i < certain.count; i++) {
		if (certain.items[i])
			continue;
		ranges_add(known, first * 4, i * 4, first * 4);
		first = i + 1;
	}

	struct binary *linked =
		must_have(binary_copy(module->path, (struct bytes){ code.items, code.count }));

	vec_free(&certain);
	vec_free(&code);
	return linked;
}

static void relocate_table(const struct module *module, Elf_Scn *relocations, struct bytes table)
{
	struct relocation relocation;

	for (size_t i = 0; relocation_get(relocations, i, &relocation); i++) {
		uint64_t target, distance = INT32_MAX;

		if (relocation.type != R_AARCH64_PREL32 ||
		    add_saturating(relocation.offset, 4) > table.size)
			continue;
		if (resolve(module, relocation.symbol, &target))
			distance = target + (uint64_t)relocation.addend -
				   (module->address + relocation.offset);
		memcpy((uint8_t *)table.data + relocation.offset, &distance, 4);
	}
}

struct bytes module_link_table(const struct module *module, const char *name)
{
	Elf_Scn *target = section_named(module->file->elf, name);

	section_each(section, module->file->elf)
		if (target && section_header(section).sh_info == elf_ndxscn(target))
			relocate_table(module, section, section_bytes(target));
	return section_bytes(target);
}

static void relocate_dwarf(const struct module *module, Elf_Scn *relocations, struct bytes dwarf,
			   uint64_t base)
{
	struct relocation relocation;
	struct table_symbol symbol;

	for (size_t i = 0; relocation_get(relocations, i, &relocation); i++) {
		size_t size = relocation.type == R_AARCH64_ABS64 ? 8 : 4;

		if ((relocation.type != R_AARCH64_ABS64 && relocation.type != R_AARCH64_ABS32) ||
		    add_saturating(relocation.offset, size) > dwarf.size ||
		    !symbol_table_get(&module->table, relocation.symbol, &symbol))
			continue;

		uint64_t place = place_of(module, symbol.section);
		uint64_t value = (place == UNPLACED ? 0 : base + place) + symbol.value +
				 (uint64_t)relocation.addend;

		memcpy((uint8_t *)dwarf.data + relocation.offset, &value, size);
	}
}

void module_link_dwarf(const struct module *module, uint64_t base)
{
	section_each(section, module->file->elf) {
		GElf_Shdr header = section_header(section);
		Elf_Scn *target = elf_getscn(module->file->elf, header.sh_info);

		if (header.sh_type != SHT_RELA ||
		    !starts_with(section_name(module->file->elf, target), ".debug_"))
			continue;
		relocate_dwarf(module, section, section_bytes(target), base);
	}
}
