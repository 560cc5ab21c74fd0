#include "image/elf/binary.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "image/elf/sections.h"
#include "stream/record.h"

static void read_segments(struct binary *binary)
{
	GElf_Phdr header;

	for (int i = 0; gelf_getphdr(binary->elf, i, &header); i++) {
		uint64_t present = subtract_saturating(binary->bytes.size, header.p_offset);
		struct elf_segment segment = { .address = header.p_vaddr,
					       .offset = header.p_offset,
					       .size = MIN(header.p_filesz, present),
					       .executable = header.p_flags & PF_X };

		if (header.p_type == PT_LOAD && segment.size)
			vec_push(&binary->segments, segment);
	}
}

static void read_headers(struct binary *binary)
{
	GElf_Ehdr header;
	const void *id;

	elf_version(EV_CURRENT);
	binary->elf = elf_memory((char *)binary->bytes.data, binary->bytes.size);
	if (!gelf_getehdr(binary->elf, &header)) {
		elf_end(binary->elf);
		binary->elf = NULL;
		return;
	}
	binary->type = header.e_type;
	binary->machine = header.e_ident[EI_DATA] == ELFDATA2LSB ? header.e_machine : EM_NONE;
	binary->entry = header.e_entry;
	read_segments(binary);

	ssize_t id_size = dwelf_elf_gnu_build_id(binary->elf, &id);

	if (id_size > 0 && id_size <= MAX_BUILD_ID)
		binary->build_id = (struct bytes){ id, (size_t)id_size };
}

/* Writable, and private, because libelf edits the header of a section that it decompresses. */
static void *map_privately(int fd, size_t size)
{
	int flags = MAP_PRIVATE | MAP_NORESERVE | (fd < 0 ? MAP_ANONYMOUS : 0);

	return size ? mmap(NULL, size, PROT_READ | PROT_WRITE, flags, fd, 0) : NULL;
}

static struct binary *adopt(const char *name, void *mapping, size_t size)
{
	if (mapping == MAP_FAILED)
		return NULL;

	struct binary *binary = xcalloc(1, sizeof(*binary));

	binary->name = xstrdup(name);
	binary->bytes = (struct bytes){ mapping, size };
	read_headers(binary);
	return binary;
}

struct binary *binary_map(const char *name, int fd, uint64_t size)
{
	return adopt(name, map_privately(fd, size), size);
}

struct binary *binary_copy(const char *name, struct bytes bytes)
{
	void *mapping = map_privately(-1, bytes.size);

	if (mapping && mapping != MAP_FAILED)
		memcpy(mapping, bytes.data, bytes.size);
	return adopt(name, mapping, bytes.size);
}

static struct binary *expand(const char *name, int fd)
{
	elf_version(EV_CURRENT);

	Elf *elf = dwelf_elf_begin(fd);
	struct bytes bytes = { 0 };

	bytes.data = (const uint8_t *)elf_rawfile(elf, &bytes.size);

	struct binary *binary = binary_copy(name, bytes);

	elf_end(elf);
	return binary;
}

/* A file of /proc has no size, and cannot be mapped. */
static struct binary *read_to_end(const char *name, int fd)
{
	byte_vec text = { 0 };

	for (ssize_t size; (size = read(fd, vec_reserve(&text, MIB), MIB)) > 0;)
		text.count += (size_t)size;

	struct binary *binary = binary_copy(name, (struct bytes){ text.items, text.count });

	vec_free(&text);
	return binary;
}

struct binary *binary_open(const char *path)
{
	autoclose int fd = file_open_regular(path);
	autofree char *name = fd < 0 ? NULL : realpath(path, NULL);
	struct stat status;

	if (!name || fstat(fd, &status))
		return NULL;
	if (strcmp(name, "/proc/kallsyms") == 0)
		return read_to_end(name, fd);
	if (strstr(basename(name), ".ko."))
		return expand(name, fd);
	return binary_map(name, fd, (uint64_t)status.st_size);
}

struct binary *binary_own_vdso(void)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	const ElfW(Ehdr) *header = (const void *)getauxval(AT_SYSINFO_EHDR);

	if (!header)
		return NULL;

	/* The kernel maps the whole file, which ends with its section headers. */
	size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;

	return binary_copy(VDSO_NAME, (struct bytes){ (const uint8_t *)header, size });
}

struct binary *binary_mini_debug(const struct binary *binary)
{
	struct bytes packed = section_bytes(binary_section(binary, ".gnu_debugdata"));
	autoclose int fd = packed.size ? memfd_create("debugdata", MFD_CLOEXEC) : -1;

	if (fd < 0 || !file_write_at(fd, packed.data, packed.size, 0))
		return NULL;
	return expand(binary->name, fd);
}

void binary_close(struct binary *binary)
{
	if (!binary)
		return;
	elf_end(binary->elf);
	if (binary->bytes.size)
		munmap((void *)binary->bytes.data, binary->bytes.size);
	vec_free(&binary->segments);
	free(binary->name);
	free(binary);
}

bool binary_is_arm(const struct binary *binary)
{
	return binary->machine == EM_AARCH64 || binary->machine == EM_ARM;
}

bool binary_has_code(const struct binary *binary)
{
	bool stripped = false;

	section_each(section, binary)
	{
		GElf_Shdr header = section_header(section);

		if (header.sh_flags & SHF_EXECINSTR && header.sh_type != SHT_NOBITS)
			return true;
		stripped |= header.sh_flags & SHF_EXECINSTR;
	}
	return !stripped;
}

bool binary_offset_of(const struct binary *binary, uint64_t address, uint64_t *offset)
{
	vec_each(segment, &binary->segments) {
		if (address - segment->address < segment->size) {
			*offset = address - segment->address + segment->offset;
			return true;
		}
	}
	return false;
}

bool binary_address_of(const struct binary *binary, uint64_t offset, uint64_t *address)
{
	vec_each(segment, &binary->segments) {
		if (offset - segment->offset < segment->size) {
			*address = offset - segment->offset + segment->address;
			return true;
		}
	}
	return false;
}
