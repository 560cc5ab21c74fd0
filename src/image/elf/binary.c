#include "image/elf/binary.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>
#include <zstd.h>

#include "base/file.h"
#include "base/input.h"
#include "image/elf/sections.h"

#define CORE_HEADERS (64 * KIB)
#define SLICE_PREFIX "slice:"
#define MAX_SLICE MIB
#define MAX_MODULE_FILE (1024 * MIB)
#define COMPRESSED_BY_ZSTD 2 /* ELFCOMPRESS_ZSTD, which older C libraries lack */

/* Code that start-up copies to RAM may lie in a segment that gives only its address in flash. */
static void add_moved_sections(struct binary *binary)
{
	size_t loaded = binary->segments.count;
	uint64_t offset;

	section_each(section, binary->elf) {
		GElf_Shdr header = section_header(section);
		struct elf_segment moved = { .address = header.sh_addr,
					     .offset = header.sh_offset,
					     .size = header.sh_size,
					     .executable = true };

		if (header.sh_type != SHT_PROGBITS || !(header.sh_flags & SHF_EXECINSTR) ||
		    !moved.size || add_saturating(moved.offset, moved.size) > binary->stamp.size ||
		    binary->segments.count > loaded + 256 ||
		    (binary_offset_of(binary, moved.address, &offset) && offset == moved.offset))
			continue;
		/* It goes first, so that its offsets lead to the addresses that it runs at. */
		vec_push(&binary->segments, moved);
		memmove(binary->segments.items + 1, binary->segments.items,
			(binary->segments.count - 1) * sizeof(moved));
		binary->segments.items[0] = moved;
	}
}

static void read_segments(struct binary *binary)
{
	GElf_Phdr header;

	for (int i = 0; gelf_getphdr(binary->elf, i, &header); i++) {
		uint64_t present = subtract_saturating(binary->stamp.size, header.p_offset);
		struct elf_segment segment = { .address = header.p_vaddr,
					       .offset = header.p_offset,
					       .size = MIN(header.p_filesz, present),
					       .executable = header.p_flags & PF_X,
					       .writable = header.p_flags & PF_W };

		if (header.p_type != PT_LOAD)
			continue;
		binary->cut_segments |= header.p_filesz > present;
		if (segment.size)
			vec_push(&binary->segments, segment);
	}
	if (binary->segments.count)
		binary->first_address = binary->segments.items[0].address;
	if (binary->type == ET_EXEC || binary->type == ET_DYN)
		add_moved_sections(binary);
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
	binary->cut_sections =
		add_saturating(header.e_shoff, (uint64_t)header.e_shnum * header.e_shentsize) >
		binary->stamp.size;
	read_segments(binary);

	ssize_t id_size = dwelf_elf_gnu_build_id(binary->elf, &id);

	if (id_size > 0 && id_size <= MAX_BUILD_ID)
		binary->build_id =
			(struct bytes){ memcpy(binary->build_id_copy, id, (size_t)id_size),
					(size_t)id_size };
}

/* Writable, and private, because libelf edits the header of a section that it decompresses. */
static void *map_privately(int fd, size_t size)
{
	int flags = MAP_PRIVATE | MAP_NORESERVE | (fd < 0 ? MAP_ANONYMOUS : 0);

	return size ? mmap(NULL, size, PROT_READ | PROT_WRITE, flags, fd, 0) : NULL;
}

static struct file_stamp stamp_of(const struct stat *status)
{
	return (struct file_stamp){ status->st_dev, status->st_ino, (uint64_t)status->st_size,
				    (uint64_t)status->st_mtim.tv_sec * NS_PER_SECOND +
					    (uint64_t)status->st_mtim.tv_nsec };
}

/* `status` is that of a file on disk, or NULL. */
static struct binary *adopt(const char *name, void *mapping, size_t size, const struct stat *status)
{
	if (mapping == MAP_FAILED)
		return NULL;

	struct binary *binary = xcalloc(1, sizeof(*binary));

	binary->name = xstrdup(name);
	binary->bytes = (struct bytes){ mapping, size };
	binary->on_disk = status;
	binary->restricted = status && !(status->st_mode & S_IROTH);
	binary->stamp = status ? stamp_of(status) : (struct file_stamp){ .size = size };
	binary->fd = -1;
	read_headers(binary);
	return binary;
}

struct binary *binary_map(const char *name, int fd, uint64_t size)
{
	return adopt(name, map_privately(fd, size), size, NULL);
}

struct binary *binary_copy(const char *name, struct bytes bytes)
{
	void *mapping = map_privately(-1, bytes.size);

	if (mapping && mapping != MAP_FAILED)
		memcpy(mapping, bytes.data, bytes.size);
	return adopt(name, mapping, bytes.size, NULL);
}

static size_t read_up_to(int fd, uint64_t offset, void *to, size_t size)
{
	size_t done = 0;

	for (ssize_t got; done < size && (got = pread(fd, (char *)to + done, size - done,
						      (off_t)(offset + done))) > 0;)
		done += (size_t)got;
	return done;
}

/* elfutils reads xz and gzip, but zstd only if it was built to. What is cut short stays so. */
static struct binary *expand_zstd_file(const char *name, int fd)
{
	autoclose int plain = -1;
	struct input in;
	uint64_t size = 0;

	error_free(file_open_temporary(NULL, &plain));
	input_adopt(&in, dup(fd), name);
	for (struct bytes piece; size < MAX_MODULE_FILE && (piece = input_peek(&in, MIB)).size &&
				 file_write(plain, piece.data, piece.size);
	     size += piece.size)
		input_skip(&in, piece.size);
	input_close(&in);
	return binary_map(name, plain, size);
}

static struct binary *expand(const char *name, int fd)
{
	uint32_t magic = 0;

	if (read_up_to(fd, 0, &magic, sizeof(magic)) && magic == ZSTD_MAGICNUMBER)
		return expand_zstd_file(name, fd);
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

/* A path through /proc/PID leads into that process's own tree, and has no other name. */
static int open_named(const char *path, char **name, struct stat *status)
{
	int fd = file_open_regular(path);

	if (fd >= 0 && fstat(fd, status) == 0 &&
	    (*name = starts_with(path, "/proc/") ? xstrdup(path) : realpath(path, NULL)))
		return fd;
	close_descriptor(&fd);
	return -1;
}

struct binary *binary_open(const char *path)
{
	struct stat status;
	autofree char *name = NULL;
	autoclose int fd = open_named(path, &name, &status);

	if (fd < 0)
		return NULL;
	if (strcmp(name, "/proc/kallsyms") == 0)
		return read_to_end(name, fd);
	if (!strstr(basename(name), ".ko."))
		return adopt(name, map_privately(fd, (size_t)status.st_size),
			     (size_t)status.st_size, &status);

	struct binary *module = expand(name, fd);

	if (module)
		module->restricted = !(status.st_mode & S_IROTH);
	return module;
}

struct binary *binary_open_core(const char *path)
{
	struct stat status;
	autofree char *name = NULL;
	autoclose int fd = open_named(path, &name, &status);
	size_t size = fd < 0 ? 0 : MIN((size_t)status.st_size, CORE_HEADERS);
	void *headers = fd < 0 ? MAP_FAILED : map_privately(-1, size);

	if (headers != MAP_FAILED)
		read_up_to(fd, 0, headers, size);
	return adopt(name, headers, size, &status);
}

struct binary *binary_open_growing(const char *name, int fd)
{
	struct stat status;
	autofree char *real_name = NULL;
	autoclose int own = fd < 0 ? open_named(name, &real_name, &status) : -1;

	if (fd < 0 && own < 0)
		return NULL;

	struct binary *binary = adopt(real_name ?: name, NULL, 0, fd < 0 ? &status : NULL);

	binary->grows = true;
	binary->fd = fd;
	return binary;
}

struct binary *binary_slice(const struct binary *core, uint64_t offset, size_t size)
{
	autofree char *name =
		xasprintf(SLICE_PREFIX "%" PRIx64 ":%zx:%s", offset, size, core->name);
	autofree uint8_t *bytes = xcalloc(size = MIN(size, MAX_SLICE), 1);

	return binary_copy(name, (struct bytes){ bytes, binary_read(core, offset, bytes, size) });
}

struct binary *binary_reopen(const char *name)
{
	if (!starts_with(name, SLICE_PREFIX))
		return strcmp(name, VDSO_NAME) == 0 ? binary_own_vdso() : binary_open(name);

	char *rest;
	uint64_t offset = strtoull(name + strlen(SLICE_PREFIX), &rest, 16);
	size_t size = strtoull(rest + (*rest == ':'), &rest, 16);
	struct binary *core = binary_open_core(rest + (*rest == ':'));
	struct binary *slice = core ? binary_slice(core, offset, size) : NULL;

	binary_close(core);
	return slice;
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
	struct bytes packed = section_bytes(section_named(binary->elf, ".gnu_debugdata"));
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
	vec_each(section, &binary->expanded)
		free(*section);
	vec_free(&binary->expanded);
	vec_free(&binary->segments);
	free(binary->name);
	free(binary);
}

static bool is_same_file(const struct binary *binary, const struct stat *status)
{
	return status->st_dev == binary->stamp.device && status->st_ino == binary->stamp.inode;
}

static bool is_rewritten(const struct binary *binary, const struct stat *status)
{
	struct file_stamp now = stamp_of(status);

	return now.size != binary->stamp.size || now.modified != binary->stamp.modified;
}

/* A file that its path no longer leads to is out of its writers' reach, so its mapping is safe. */
size_t binary_read(const struct binary *binary, uint64_t offset, void *to, size_t size)
{
	if (binary->fd >= 0)
		return read_up_to(binary->fd, offset, to, size);

	autoclose int fd = binary->on_disk ? file_open_regular(binary->name) : -1;
	size_t got = fd < 0 ? 0 : read_up_to(fd, offset, to, size);
	struct stat status;

	if (fd >= 0 && fstat(fd, &status) == 0) {
		if (starts_with(binary->name, "/proc/kcore"))
			return got; /* procfs keeps no inode or time for it */
		if (is_same_file(binary, &status))
			return binary->grows || !is_rewritten(binary, &status) ? got : 0;
	}
	got = MIN(size, subtract_saturating(binary->bytes.size, offset));
	if (got)
		memcpy(to, binary->bytes.data + offset, got);
	return got;
}

bool binary_has_changed(const struct binary *binary)
{
	struct stat status;

	return binary->on_disk && stat(binary->name, &status) == 0 &&
	       is_same_file(binary, &status) && is_rewritten(binary, &status);
}

uint64_t binary_checksum(const struct binary *binary)
{
	autofree void *piece = xrealloc(NULL, MIB, 1);
	uint64_t sum = 0;

	for (size_t at = 0, got; (got = binary_read(binary, at, piece, MIB)); at += got)
		sum = XXH3_64bits_withSeed(piece, got, sum);
	return sum ?: 1;
}

char *binary_text(const struct binary *binary, size_t limit)
{
	byte_vec text = { 0 };

	for (size_t got = 1; got && text.count < limit; text.count += got) {
		size_t wanted =
			MIN(limit - text.count,
			    MAX(subtract_saturating(binary->stamp.size, text.count), 64 * KIB));

		got = binary_read(binary, text.count, vec_reserve(&text, wanted + 1), wanted);
	}
	if (text.count >= 2 && (text.items[0] >= 0xef || !text.items[0] || !text.items[1])) {
		size_t kept = 0;

		vec_each(byte, &text)
			if (*byte && *byte < 0x80)
				text.items[kept++] = *byte;
		text.count = kept;
	}
	vec_push(&text, '\0');
	return (char *)text.items;
}

/* libelf reads zstd only from 0.189 on, and only if it was built to. */
static void expand_zstd_section(struct binary *binary, Elf_Scn *section)
{
	GElf_Shdr header = section_header(section);
	Elf_Data *converted = elf_getdata(section, NULL), *raw = elf_rawdata(section, NULL);
	size_t skipped = gelf_fsize(binary->elf, ELF_T_CHDR, 1, EV_CURRENT);
	GElf_Chdr compression;

	if (!converted || !raw || !gelf_getchdr(section, &compression) ||
	    compression.ch_type != COMPRESSED_BY_ZSTD || compression.ch_size > UINT32_MAX)
		return;

	void *plain = malloc(compression.ch_size);

	if (!plain || ZSTD_decompress(plain, compression.ch_size, (char *)raw->d_buf + skipped,
				      raw->d_size - skipped) != compression.ch_size) {
		free(plain);
		return;
	}
	vec_push(&binary->expanded, plain);
	converted->d_buf = raw->d_buf = plain;
	converted->d_size = raw->d_size = header.sh_size = compression.ch_size;
	converted->d_type = raw->d_type = ELF_T_BYTE;
	header.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
	gelf_update_shdr(section, &header);
}

void binary_expand_dwarf(struct binary *binary)
{
	section_each(section, binary->elf)
		if (section_header(section).sh_flags & SHF_COMPRESSED &&
		    starts_with(section_name(binary->elf, section), ".debug_") &&
		    elf_compress(section, 0, 0) < 0)
			expand_zstd_section(binary, section);
}

bool binary_is_arm(const struct binary *binary)
{
	return binary->machine == EM_AARCH64 || binary->machine == EM_ARM;
}

bool binary_has_code(const struct binary *binary)
{
	bool stripped = false;

	section_each(section, binary->elf) {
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
