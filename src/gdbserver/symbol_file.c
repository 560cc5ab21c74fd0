#include "gdbserver/symbol_file.h"

#include <elf.h>

#include "base/text.h"

/* A section holds neighbours from one image, so that it covers no other file's addresses. */
#define LARGEST_HOLE MIB

/* After the null section come the caller's, the symbols, and one table of all the names. */
#define OWN_SECTIONS 3
#define MAX_SECTIONS (SHN_LORESERVE - OWN_SECTIONS - 1)

static void put(byte_vec *to, uint64_t value, size_t size)
{
	vec_append(to, (const uint8_t *)&value, size);
}

static size_t word_size(const struct symbol_file *file)
{
	return file->is_64_bit ? 8 : 4;
}

static size_t section_count(const struct symbol_file *file)
{
	return file->sections.count + OWN_SECTIONS;
}

static int by_address(const void *a, const void *b)
{
	return COMPARE(((const struct named_code *)a)->address,
		       ((const struct named_code *)b)->address);
}

static void put_symbol(const struct symbol_file *file, byte_vec *table, Elf64_Sym symbol)
{
	Elf32_Sym narrow = { symbol.st_name, (uint32_t)symbol.st_value, (uint32_t)symbol.st_size,
			     symbol.st_info, symbol.st_other,		symbol.st_shndx };

	if (file->is_64_bit)
		vec_append(table, (const uint8_t *)&symbol, sizeof(symbol));
	else
		vec_append(table, (const uint8_t *)&narrow, sizeof(narrow));
}

void symbol_file_add_sections(struct symbol_file *file)
{
	uint64_t end = 0;

	vec_sort(&file->symbols, by_address);
	vec_each(code, &file->symbols) {
		bool joins =
			file->sections.count &&
			(code->address < end || file->sections.count == MAX_SECTIONS ||
			 (code->image == code[-1].image && code->address - end < LARGEST_HOLE));

		if (!joins)
			vec_push(&file->sections,
				 (struct file_section){ ".text", code->address, 0,
							SHF_ALLOC | SHF_EXECINSTR });
		end = MAX(end, add_saturating(code->address, MAX(code->size, 1)));
		vec_last(&file->sections)->size = end - vec_last(&file->sections)->address;
	}
}

static uint32_t put_string(byte_vec *strings, const char *name)
{
	autofree char *text = text_printable(name);
	size_t offset = strings->count;

	vec_append(strings, (const uint8_t *)text, strlen(text) + 1);
	return (uint32_t)offset;
}

static void put_symbols(struct symbol_file *file, byte_vec *table, byte_vec *strings)
{
	const struct named_code *all = file->symbols.items;

	put_symbol(file, table, (Elf64_Sym){ 0 });
	vec_sort(&file->symbols, by_address);
	vec_each(section, &file->sections) {
		size_t index =
			PARTITION_POINT(i, file->symbols.count, all[i].address < section->address);

		for (; index < file->symbols.count && section->flags & SHF_EXECINSTR &&
		       all[index].address - section->address < section->size;
		     index++)
			put_symbol(file, table,
				   (Elf64_Sym){ .st_name = put_string(strings, all[index].name),
						.st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
						.st_shndx = (uint16_t)(section -
								       file->sections.items + 1),
						.st_value = all[index].address | all[index].thumb,
						.st_size = all[index].size });
	}
}

/* Headers have the same fields in both classes, in the same order. */
static void put_section(struct symbol_file *file, Elf64_Shdr header)
{
	size_t word = word_size(file);

	put(&file->bytes, header.sh_name, 4);
	put(&file->bytes, header.sh_type, 4);
	put(&file->bytes, header.sh_flags, word);
	put(&file->bytes, header.sh_addr, word);
	put(&file->bytes, header.sh_offset, word);
	put(&file->bytes, header.sh_size, word);
	put(&file->bytes, header.sh_link, 4);
	put(&file->bytes, header.sh_info, 4);
	put(&file->bytes, header.sh_addralign, word);
	put(&file->bytes, header.sh_entsize, word);
}

/* Returns where the section headers, which come next, will end. */
static size_t put_file_header(struct symbol_file *file)
{
	bool wide = file->is_64_bit;
	const uint8_t ident[EI_NIDENT] = {
		ELFMAG0,     ELFMAG1,	ELFMAG2, ELFMAG3, wide ? ELFCLASS64 : ELFCLASS32,
		ELFDATA2LSB, EV_CURRENT
	};
	size_t size = wide ? sizeof(Elf64_Ehdr) : sizeof(Elf32_Ehdr);
	size_t section_size = wide ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr);
	size_t sections = section_count(file);
	byte_vec *to = &file->bytes;

	vec_append(to, ident, sizeof(ident));
	put(to, ET_EXEC, 2);
	put(to, wide ? EM_AARCH64 : EM_ARM, 2);
	put(to, EV_CURRENT, 4);
	put(to, file->entry, word_size(file));
	put(to, 0, word_size(file)); /* no program headers */
	put(to, size, word_size(file));
	put(to, wide ? 0 : EF_ARM_EABI_VER5, 4);
	put(to, size, 2);
	put(to, 0, 4); /* the size and number of program headers */
	put(to, section_size, 2);
	put(to, sections, 2);
	put(to, sections - 1, 2);
	return size + sections * section_size;
}

void symbol_file_make(struct symbol_file *file)
{
	byte_vec symbols = { 0 }, strings = { 0 };

	file->sections.count = MIN(file->sections.count, MAX_SECTIONS);
	put_string(&strings, "");
	put_symbols(file, &symbols, &strings);

	size_t tables = put_file_header(file);

	put_section(file, (Elf64_Shdr){ 0 });
	vec_each(section, &file->sections)
		put_section(file,
			    (Elf64_Shdr){ .sh_name = put_string(&strings, section->name),
					  .sh_type = SHT_NOBITS,
					  .sh_flags = section->flags & (SHF_ALLOC | SHF_EXECINSTR |
									SHF_WRITE | SHF_TLS),
					  .sh_addr = section->address,
					  .sh_size = section->size });
	put_section(file, (Elf64_Shdr){ .sh_name = put_string(&strings, ".symtab"),
					.sh_type = SHT_SYMTAB,
					.sh_offset = tables,
					.sh_size = symbols.count,
					.sh_link = (uint32_t)section_count(file) - 1,
					.sh_info = 1,
					.sh_entsize = file->is_64_bit ? sizeof(Elf64_Sym)
								      : sizeof(Elf32_Sym) });

	uint32_t name = put_string(&strings, ".strtab");

	put_section(file, (Elf64_Shdr){ .sh_name = name,
					.sh_type = SHT_STRTAB,
					.sh_offset = tables + symbols.count,
					.sh_size = strings.count });
	vec_append(&file->bytes, symbols.items, symbols.count);
	vec_append(&file->bytes, strings.items, strings.count);
	vec_free(&symbols);
	vec_free(&strings);
}

void symbol_file_free(struct symbol_file *file)
{
	vec_free(&file->symbols);
	vec_free(&file->sections);
	vec_free(&file->bytes);
}
