#include "image/elf/sections.h"

GElf_Shdr section_header(Elf_Scn *section)
{
	GElf_Shdr header;

	return gelf_getshdr(section, &header) ? header : (GElf_Shdr){ 0 };
}

struct bytes section_bytes(Elf_Scn *section)
{
	const Elf_Data *data = elf_getdata(section, NULL);

	return data && data->d_buf ? (struct bytes){ data->d_buf, data->d_size }
				   : (struct bytes){ 0 };
}

const char *section_name(Elf *elf, Elf_Scn *section)
{
	size_t names;

	if (elf_getshdrstrndx(elf, &names))
		return "";
	return elf_strptr(elf, names, section_header(section).sh_name) ?: "";
}

Elf_Scn *section_named(Elf *elf, const char *name)
{
	section_each(section, elf)
		if (section_header(section).sh_type != SHT_NOBITS &&
		    strcmp(section_name(elf, section), name) == 0)
			return section;
	return NULL;
}

struct symbol_table symbol_table_of(Elf *elf, uint32_t type)
{
	struct symbol_table table = { .elf = elf };

	section_each(section, elf) {
		GElf_Shdr header = section_header(section);

		if (header.sh_type == type && !table.entries) {
			table.entries = elf_getdata(section, NULL);
			table.names = header.sh_link;
		} else if (header.sh_type == SHT_SYMTAB_SHNDX && type == SHT_SYMTAB) {
			table.section_numbers = elf_getdata(section, NULL);
		}
	}
	return table;
}

bool symbol_table_get(const struct symbol_table *table, size_t index, struct table_symbol *symbol)
{
	GElf_Sym entry;
	Elf32_Word extended = SHN_UNDEF;

	if (index > INT32_MAX || !gelf_getsymshndx(table->entries, table->section_numbers,
						   (int)index, &entry, &extended))
		return false;
	*symbol = (struct table_symbol){
		.name = elf_strptr(table->elf, table->names, entry.st_name) ?: "",
		.value = entry.st_value,
		.size = entry.st_size,
		.section = entry.st_shndx < SHN_LORESERVE ? entry.st_shndx : extended,
		.type = GELF_ST_TYPE(entry.st_info),
		.binding = GELF_ST_BIND(entry.st_info),
		.visibility = GELF_ST_VISIBILITY(entry.st_other),
		.undefined = entry.st_shndx == SHN_UNDEF,
	};
	symbol->thumb =
		(symbol->type == STT_FUNC || symbol->type == STT_GNU_IFUNC) && entry.st_value & 1;
	symbol->value -= symbol->thumb;
	return true;
}

bool relocation_get(Elf_Scn *section, size_t index, struct relocation *relocation)
{
	uint32_t type = section_header(section).sh_type;
	GElf_Rela entry = { 0 };
	GElf_Rel plain;

	if (type == SHT_REL && gelf_getrel(elf_getdata(section, NULL), (int)index, &plain))
		entry = (GElf_Rela){ .r_offset = plain.r_offset, .r_info = plain.r_info };
	else if (type != SHT_RELA || !gelf_getrela(elf_getdata(section, NULL), (int)index, &entry))
		return false;
	*relocation = (struct relocation){ .offset = entry.r_offset,
					   .addend = entry.r_addend,
					   .type = (uint32_t)GELF_R_TYPE(entry.r_info),
					   .symbol = (uint32_t)GELF_R_SYM(entry.r_info) };
	return true;
}
