#include "image/kernel/module.h"

#include "image/elf/elf_tables.h"

#define MAX_MODULE_SIZE (128 * MIB)

static bool stays_loaded(const struct binary *file, Elf_Scn *section)
{
	return section_header(section).sh_flags & SHF_EXECINSTR &&
	       !starts_with(section_name(file, section), ".init");
}

/* The kernel chooses the size of these, or by its configuration leaves them out. */
static bool has_unknown_size(const char *name)
{
	return strcmp(name, ".plt") == 0 || strcmp(name, ".text.ftrace_trampoline") == 0 ||
	       starts_with(name, ".exit");
}

struct running {
	uint64_t digest; /* of the name */
	uint64_t address;
	unsigned count;
};

/* Places each section that has a function whose name kallsyms lists once for this module. */
static void place_by_kallsyms(const struct module *module, placement *sections)
{
	struct table running = TABLE(struct running, digest);
	struct symbol_table table = symbol_table_of(module->file, SHT_SYMTAB);
	struct table_symbol symbol;

	vec_each(listed, &module->kallsyms->symbols.all) {
		if (listed->address - module->address >= MAX_MODULE_SIZE ||
		    !kallsyms_is_of_module(listed, module->path))
			continue;

		uint64_t digest = hash_bytes(listed->name, strlen(listed->name));
		struct running *entry = table_get(&running, &digest);

		entry->address = listed->address;
		entry->count++;
	}
	for (size_t i = 0; symbol_table_get(&table, i, &symbol); i++) {
		uint64_t digest = hash_bytes(symbol.name, strlen(symbol.name));
		const struct running *entry = table_find(&running, &digest);

		if (entry && entry->count == 1 && symbol.section < sections->count &&
		    entry->address - module->address >= symbol.value &&
		    stays_loaded(module->file, elf_getscn(module->file->elf, symbol.section)))
			sections->items[symbol.section] =
				entry->address - module->address - symbol.value;
	}
	table_free(&running);
}

/* The kernel lays the sections of code end to end, in the order of the file. */
placement module_placement(const struct module *module)
{
	Elf *elf = module->file->elf;
	placement sections = { 0 };
	uint64_t next = 0;

	for (size_t i = 0; elf_getscn(elf, i); i++)
		vec_push(&sections, UNPLACED);
	if (module->kallsyms)
		place_by_kallsyms(module, &sections);
	for (size_t i = 0; i < sections.count; i++) {
		Elf_Scn *section = elf_getscn(elf, i);
		GElf_Shdr header = section_header(section);
		uint64_t *place = &sections.items[i];

		if (!stays_loaded(module->file, section))
			continue;
		if (has_unknown_size(section_name(module->file, section)))
			next = UNPLACED;
		if (*place == UNPLACED)
			*place = add_saturating(next, -next % MAX(header.sh_addralign, 1));
		if (add_saturating(*place, header.sh_size) > MAX_MODULE_SIZE)
			*place = UNPLACED;
		next = add_saturating(*place, header.sh_size);
	}
	return sections;
}

struct linking {
	const struct module *module;
	placement sections;
	struct symbol_table table;
	struct symbols *vmlinux;
	uint64_t slide;
};

static struct linking begin_linking(const struct module *module)
{
	return (struct linking){ .module = module,
				 .sections = module_placement(module),
				 .table = symbol_table_of(module->file, SHT_SYMTAB) };
}

static uint64_t place_of(const struct linking *linking, size_t section)
{
	return section < linking->sections.count ? linking->sections.items[section] : UNPLACED;
}

static bool resolve(const struct linking *linking, uint32_t index, uint64_t *address)
{
	const struct module *module = linking->module;
	const struct symbol *found = NULL;
	struct table_symbol symbol;

	if (!symbol_table_get(&linking->table, index, &symbol))
		return false;
	if (!symbol.undefined) {
		*address = module->address + place_of(linking, symbol.section) + symbol.value;
		return place_of(linking, symbol.section) != UNPLACED;
	}
	if (module->kallsyms && (found = symbols_global(&module->kallsyms->symbols, symbol.name)))
		*address = found->address;
	else if (linking->vmlinux && (found = symbols_global(linking->vmlinux, symbol.name)))
		*address = found->address + linking->slide;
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
static bool relocate(const struct linking *linking, const struct relocation *relocation,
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
	return resolve(linking, relocation->symbol, &target) &&
	       set_distance(instruction, (int64_t)(target + (uint64_t)relocation->addend - address),
			    shift, bits);
}

/* `certain` has an entry for each instruction. */
static void apply_relocations(const struct linking *linking, Elf_Scn *relocations, byte_vec *code,
			      bool *certain)
{
	uint64_t place = place_of(linking, section_header(relocations).sh_info);
	struct relocation relocation;

	for (size_t i = 0; place != UNPLACED && relocation_get(relocations, i, &relocation); i++) {
		uint64_t at = add_saturating(place, relocation.offset);

		if (add_saturating(at, 4) <= code->count &&
		    !relocate(linking, &relocation, code->items + at,
			      linking->module->address + at))
			certain[at / 4] = false;
	}
}

static struct bytes placed_bytes(const struct linking *linking, size_t section)
{
	return place_of(linking, section) == UNPLACED
		       ? (struct bytes){ 0 }
		       : section_bytes(elf_getscn(linking->module->file->elf, section));
}

static size_t code_size(const struct linking *linking)
{
	size_t size = 0;

	for (size_t i = 0; i < linking->sections.count; i++)
		if (placed_bytes(linking, i).size)
			size = MAX(size, place_of(linking, i) + placed_bytes(linking, i).size);
	return size;
}

static void copy_sections(const struct linking *linking, uint8_t *code, bool *certain)
{
	for (size_t i = 0; i < linking->sections.count; i++) {
		struct bytes bytes = placed_bytes(linking, i);

		if (!bytes.size)
			continue;
		memcpy(code + place_of(linking, i), bytes.data, bytes.size);
		memset(certain + place_of(linking, i) / 4, true, bytes.size / 4);
	}
}

void module_link(const struct module *module, struct symbols *vmlinux, uint64_t slide,
		 byte_vec *code, range_vec *known)
{
	if (module->file->machine != EM_AARCH64 || module->file->type != ET_REL)
		return;

	struct linking linking = begin_linking(module);
	size_t size = code_size(&linking);
	autofree bool *certain = xcalloc(size / 4 + 1, sizeof(*certain));

	linking.vmlinux = vmlinux;
	linking.slide = slide;
	*code = (byte_vec){ xcalloc(size, 1), size, size };
	copy_sections(&linking, code->items, certain);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(module->file->elf, section));)
		apply_relocations(&linking, section, code, certain);
	for (size_t first = 0, i = 0; i <= size / 4; i++) {
		if (certain[i])
			continue;
		ranges_add(known, first * 4, i * 4, first * 4);
		first = i + 1;
	}
	vec_free(&linking.sections);
}

static void relocate_table(const struct linking *linking, Elf_Scn *relocations, byte_vec *table)
{
	struct relocation relocation;

	for (size_t i = 0; relocation_get(relocations, i, &relocation); i++) {
		uint64_t target, distance = INT32_MAX;

		if (relocation.type != R_AARCH64_PREL32 ||
		    add_saturating(relocation.offset, 4) > table->count)
			continue;
		if (resolve(linking, relocation.symbol, &target))
			distance = target + (uint64_t)relocation.addend -
				   (linking->module->address + relocation.offset);
		memcpy(table->items + relocation.offset, &distance, 4);
	}
}

byte_vec module_link_table(const struct module *module, const char *name)
{
	struct linking linking = begin_linking(module);
	Elf *elf = module->file->elf;
	Elf_Scn *target = binary_section(module->file, name);
	struct bytes entries = section_bytes(target);
	byte_vec table = { 0 };

	vec_append(&table, entries.data, entries.size);
	for (Elf_Scn *section = NULL; target && (section = elf_nextscn(elf, section));)
		if (section_header(section).sh_info == elf_ndxscn(target))
			relocate_table(&linking, section, &table);
	vec_free(&linking.sections);
	return table;
}

static void relocate_dwarf(const struct linking *linking, Elf_Scn *relocations, struct bytes dwarf,
			   uint64_t base)
{
	struct relocation relocation;
	struct table_symbol symbol;

	for (size_t i = 0; relocation_get(relocations, i, &relocation); i++) {
		size_t size = relocation.type == R_AARCH64_ABS64 ? 8 : 4;

		if ((relocation.type != R_AARCH64_ABS64 && relocation.type != R_AARCH64_ABS32) ||
		    add_saturating(relocation.offset, size) > dwarf.size ||
		    !symbol_table_get(&linking->table, relocation.symbol, &symbol))
			continue;

		uint64_t place = place_of(linking, symbol.section);
		uint64_t value = (place == UNPLACED ? 0 : base + place) + symbol.value +
				 (uint64_t)relocation.addend;

		memcpy((uint8_t *)dwarf.data + relocation.offset, &value, size);
	}
}

void module_link_dwarf(const struct module *module, uint64_t base)
{
	struct linking linking = begin_linking(module);
	Elf *elf = module->file->elf;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr header = section_header(section);
		Elf_Scn *target = elf_getscn(elf, header.sh_info);

		if (header.sh_type != SHT_RELA ||
		    !starts_with(section_name(module->file, target), ".debug_"))
			continue;
		if (section_header(target).sh_flags & SHF_COMPRESSED &&
		    elf_compress(target, 0, 0) < 0)
			continue;
		relocate_dwarf(&linking, section, section_bytes(target), base);
	}
	vec_free(&linking.sections);
}
