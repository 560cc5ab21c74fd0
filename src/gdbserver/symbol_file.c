#include "gdbserver/symbol_file.h"

#include <elf.h>

#include "base/text.h"

/* A section holds neighbours from one image, so that it covers no other file's addresses. */
#define LARGEST_HOLE MIB

/* The code's sections come after these. One table holds the names of sections and of symbols. */
enum {
	SECTION_STRINGS = 1,
	SECTION_SYMBOLS,
	SECTION_FIRST_CODE
};

static const char section_names[] = "\0.strtab\0.symtab\0.text";

enum {
	NAME_STRTAB = 1,
	NAME_SYMTAB = 9,
	NAME_TEXT = 17
};

static void put(byte_vec *to, uint64_t value, size_t size)
{
	vec_append(to, (const uint8_t *)&value, size);
}

static size_t word_size(const struct symbol_file *file)
{
	return file->is_64_bit ? 8 : 4;
}

static int by_address(const void *a, const void *b)
{
	return COMPARE(((const struct named_code *)a)->address, ((const struct named_code *)b)->address);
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

static void place_in_section(struct symbol_file *file, const struct named_code *code)
{
	bool joins = file->sections.count &&
		     (code->address < vec_last(&file->sections)->end ||
		      (code->image == code[-1].image && code->address - vec_last(&file->sections)->end < LARGEST_HOLE) ||
		      file->sections.count == SHN_LORESERVE - SECTION_FIRST_CODE - 1);

	if (!joins)
		vec_push(&file->sections, (struct code_section){ code->address, code->address });

	struct code_section *section = vec_last(&file->sections);

	section->end = MAX(section->end, add_saturating(code->address, code->size));
}

static void make_tables(struct symbol_file *file, byte_vec *symbols, byte_vec *strings)
{
	vec_append(strings, (const uint8_t *)section_names, sizeof(section_names));
	put_symbol(file, symbols, (Elf64_Sym){ 0 });
	vec_sort(&file->symbols, by_address);
	vec_each(code, &file->symbols) {
		autofree char *name = text_printable(code->name);

		place_in_section(file, code);
		put_symbol(file, symbols,
			   (Elf64_Sym){ .st_name = (uint32_t)strings->count,
					.st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
					.st_shndx = (uint16_t)(SECTION_FIRST_CODE + file->sections.count - 1),
					.st_value = code->address | code->thumb,
					.st_size = code->size });
		vec_append(strings, (const uint8_t *)name, strlen(name) + 1);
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
	const uint8_t ident[EI_NIDENT] = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, wide ? ELFCLASS64 : ELFCLASS32, ELFDATA2LSB, EV_CURRENT };
	size_t size = wide ? sizeof(Elf64_Ehdr) : sizeof(Elf32_Ehdr);
	size_t section_size = wide ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr);
	size_t sections = SECTION_FIRST_CODE + file->sections.count;
	byte_vec *to = &file->bytes;

	vec_append(to, ident, sizeof(ident));
	put(to, ET_EXEC, 2);
	put(to, wide ? EM_AARCH64 : EM_ARM, 2);
	put(to, EV_CURRENT, 4);
	put(to, 0, word_size(file)); /* no entry point */
	put(to, 0, word_size(file)); /* no program headers */
	put(to, size, word_size(file));
	put(to, wide ? 0 : EF_ARM_EABI_VER5, 4);
	put(to, size, 2);
	put(to, 0, 4); /* the size and number of program headers */
	put(to, section_size, 2);
	put(to, sections, 2);
	put(to, SECTION_STRINGS, 2);
	return size + sections * section_size;
}

void symbol_file_make(struct symbol_file *file)
{
	byte_vec symbols = { 0 }, strings = { 0 };

	make_tables(file, &symbols, &strings);

	size_t tables = put_file_header(file);

	put_section(file, (Elf64_Shdr){ 0 });
	put_section(file, (Elf64_Shdr){ .sh_name = NAME_STRTAB,
					.sh_type = SHT_STRTAB,
					.sh_offset = tables + symbols.count,
					.sh_size = strings.count });
	put_section(file, (Elf64_Shdr){ .sh_name = NAME_SYMTAB,
					.sh_type = SHT_SYMTAB,
					.sh_offset = tables,
					.sh_size = symbols.count,
					.sh_link = SECTION_STRINGS,
					.sh_info = 1,
					.sh_entsize = symbols.count / (file->symbols.count + 1) });
	vec_each(section, &file->sections)
		put_section(file, (Elf64_Shdr){ .sh_name = NAME_TEXT,
						.sh_type = SHT_NOBITS,
						.sh_flags = SHF_ALLOC | SHF_EXECINSTR,
						.sh_addr = section->address,
						.sh_size = section->end - section->address });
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
