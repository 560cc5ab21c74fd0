#include "binary.h"

#include <fcntl.h>
#include <gelf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void add_segment(struct binary *binary, const GElf_Phdr *header)
{
	uint64_t slack = header->p_vaddr % PAGE_BYTES;
	uint64_t size = slack + header->p_filesz;

	if (!binary->segments.count)
		binary->code_start = header->p_vaddr;
	*list_add(&binary->segments) = (struct segment){
		.address = header->p_vaddr - slack,
		.offset = header->p_offset - slack,
		.size = size + padding_to(size, PAGE_BYTES),
	};
}

static void read_segments(struct binary *binary, Elf *elf)
{
	GElf_Phdr header;

	for (int i = 0; gelf_getphdr(elf, i, &header); i++) {
		if (header.p_type == PT_LOAD && header.p_flags & PF_X)
			add_segment(binary, &header);
		if (header.p_type != PT_INTERP)
			continue;
		Elf_Data *name = elf_getdata_rawchunk(elf, (int64_t)header.p_offset,
						      header.p_filesz, ELF_T_BYTE);
		if (name)
			binary->interpreter = strndup(name->d_buf, name->d_size);
	}
}

static void read_symbols(struct binary *binary, Elf *elf, Elf_Data *table, size_t names)
{
	GElf_Sym symbol;

	for (int i = 0; gelf_getsym(table, i, &symbol); i++) {
		const char *name = elf_strptr(elf, names, symbol.st_name);

		if (name && *name && symbol.st_shndx != SHN_UNDEF)
			*list_add(&binary->symbols) =
				(struct symbol){ copy_string(name), symbol.st_value };
	}
}

static void read_build_id(struct binary *binary, Elf_Data *notes)
{
	const char *base = notes->d_buf;
	size_t at = 0, name, description;
	GElf_Nhdr note;

	while ((at = gelf_getnote(notes, at, &note, &name, &description)))
		if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 &&
		    memcmp(base + name, "GNU", 4) == 0)
			put_bytes(&binary->build_id, base + description, note.n_descsz);
}

static int compare_symbols(const void *a, const void *b)
{
	return strcmp(((const struct symbol *)a)->name, ((const struct symbol *)b)->name);
}

static void read_sections(struct binary *binary, Elf *elf)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		Elf_Data *data = elf_getdata(section, NULL);
		GElf_Shdr header;

		if (!data || !gelf_getshdr(section, &header))
			continue;
		if (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM)
			read_symbols(binary, elf, data, header.sh_link);
		else if (header.sh_type == SHT_NOTE)
			read_build_id(binary, data);
	}
	if (binary->symbols.count)
		qsort(binary->symbols.items, binary->symbols.count, sizeof(struct symbol),
		      compare_symbols);
}

static struct binary *read_binary(const char *path)
{
	struct binary *binary = NULL;
	struct stat status;
	GElf_Ehdr header;

	if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
		return NULL;
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return NULL;
	elf_version(EV_CURRENT);
	Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
	if (gelf_getehdr(elf, &header)) {
		binary = allocate(1, sizeof(*binary));
		binary->path = copy_string(path);
		binary->is_64bit = header.e_ident[EI_CLASS] == ELFCLASS64;
		binary->position_independent = header.e_type == ET_DYN;
		binary->entry = header.e_entry;
		read_segments(binary, elf);
		read_sections(binary, elf);
	}
	elf_end(elf);
	close(fd);
	return binary;
}

const struct binary *binary_find(const char *path)
{
	static LIST(struct binary *) known;

	for (size_t i = 0; i < known.count; i++)
		if (strcmp(known.items[i]->path, path) == 0)
			return known.items[i];
	struct binary *binary = read_binary(path);
	if (binary)
		*list_add(&known) = binary;
	return binary;
}

const struct binary *binary_require(const char *path)
{
	const struct binary *binary = binary_find(path);

	if (!binary)
		die("%s: not a readable ELF file", path);
	return binary;
}

const struct symbol *binary_symbol(const struct binary *binary, const char *name)
{
	struct symbol key = { .name = (char *)name };

	if (!binary->symbols.count)
		return NULL;
	return bsearch(&key, binary->symbols.items, binary->symbols.count, sizeof(key),
		       compare_symbols);
}
