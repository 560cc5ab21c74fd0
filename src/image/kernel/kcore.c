#include "image/kernel/kcore.h"

#include <elf.h>

#include "base/cursor.h"
#include "base/file.h"
#include "image/name.h"

#define PAGE 4096
#define MAX_NOTES 1024
#define MAX_READ_ONLY_DATA (32 * MIB)
#define MAX_KERNEL_TEXT (256 * MIB)
#define MAX_SEGMENTS 1024

void kcore_build_id(const char *path, const struct kallsyms *kallsyms, byte_vec *build_id)
{
	struct binary *core = binary_open_core(path);
	uint64_t start = kallsyms_address(kallsyms, "__start_notes"), offset;
	uint8_t bytes[MAX_NOTES];
	bool held = core && start && binary_offset_of(core, start, &offset);
	struct cursor notes =
		cursor_over(bytes, held ? binary_read(core, offset, bytes, sizeof(bytes)) : 0);

	while (notes.left && !build_id->count) {
		uint64_t name_size = cursor_u32(&notes), size = cursor_u32(&notes),
			 type = cursor_u32(&notes);
		const void *name = cursor_take(&notes, name_size + -name_size % 4);
		const void *value = cursor_take(&notes, size + -size % 4);

		if (!notes.overrun && type == NT_GNU_BUILD_ID && name_size == 4 &&
		    memcmp(name, "GNU", 4) == 0 && size <= MAX_BUILD_ID)
			vec_append(build_id, value, size);
	}
	binary_close(core);
}

/* The size of the ELF file that begins there, which ends with its section headers; or 0. */
static size_t elf_size_at(const struct binary *core, uint64_t offset)
{
	union {
		Elf64_Ehdr wide;
		Elf32_Ehdr narrow;
	} header;

	if (binary_read(core, offset, &header, sizeof(header)) < sizeof(header) ||
	    memcmp(&header, ELFMAG, SELFMAG) != 0)
		return 0;
	if (header.wide.e_ident[EI_CLASS] == ELFCLASS64)
		return header.wide.e_shoff + header.wide.e_shnum * sizeof(Elf64_Shdr);
	return header.narrow.e_shoff + header.narrow.e_shnum * sizeof(Elf32_Shdr);
}

/* Each vdso starts a page of the read-only data, after the text. Not every kallsyms says where. */
struct binary *kcore_vdso(const char *path, const struct kallsyms *kallsyms, struct bytes build_id,
			  uint16_t machine)
{
	struct binary *core = binary_open_core(path), *vdso = NULL;
	uint64_t start = kallsyms_address(kallsyms, "_etext") / PAGE * PAGE, offset;

	for (uint64_t at = 0; core && start && !vdso && at < MAX_READ_ONLY_DATA &&
			      binary_offset_of(core, start + at, &offset);
	     at += PAGE) {
		size_t size = elf_size_at(core, offset);

		vdso = size ? binary_slice(core, offset, size) : NULL;
		if (vdso && (vdso->type != ET_DYN ||
			     (build_id.size ? !build_id_matches(build_id, vdso->build_id)
					    : vdso->machine != machine))) {
			binary_close(vdso);
			vdso = NULL;
		}
	}
	binary_close(core);
	return vdso;
}

typedef VEC(Elf64_Phdr) program_header_vec;

/* Returns the size of the excerpt. /proc/kcore lists the text twice: as such, and in vmalloc. */
static uint64_t lay_out(const struct image *image, program_header_vec *segments)
{
	uint64_t covered = 0, size = 0;

	vec_each(range, &image->known) {
		uint64_t start = MAX(range->start, covered);
		uint64_t length =
			MIN(subtract_saturating(range->end, start), MAX_KERNEL_TEXT - size);

		if (!length || segments->count == MAX_SEGMENTS)
			continue;
		vec_push(segments, (Elf64_Phdr){ .p_type = PT_LOAD,
						 .p_flags = PF_R | PF_X,
						 .p_offset = size,
						 .p_vaddr = start + image->record.slide,
						 .p_filesz = length,
						 .p_memsz = length });
		covered = range->end;
		size += length;
	}

	uint64_t headers = sizeof(Elf64_Ehdr) + segments->count * sizeof(Elf64_Phdr);

	vec_each(segment, segments)
		segment->p_offset += headers;
	return headers + size;
}

static struct error *write_excerpt(const struct image *image, const program_header_vec *segments,
				   int *fd)
{
	const Elf64_Ehdr header = {
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
			     EV_CURRENT },
		.e_type = ET_CORE,
		.e_machine = image->kcore->machine,
		.e_version = EV_CURRENT,
		.e_phoff = sizeof(header),
		.e_ehsize = sizeof(header),
		.e_phentsize = sizeof(Elf64_Phdr),
		.e_phnum = (uint16_t)segments->count,
	};
	autofree void *piece = xrealloc(NULL, MIB, 1);

	TRY(file_open_temporary(NULL, fd));

	bool written = file_write(*fd, &header, sizeof(header)) &&
		       file_write(*fd, segments->items, segments->count * sizeof(Elf64_Phdr));

	vec_each(segment, segments) {
		uint64_t offset = 0;

		binary_offset_of(image->kcore, segment->p_vaddr, &offset);
		for (uint64_t at = 0; written && at < segment->p_filesz; at += MIB) {
			size_t size = MIN(segment->p_filesz - at, MIB);

			if (binary_read(image->kcore, offset + at, piece, size) < size)
				return error_new("its code cannot be read");
			written = file_write(*fd, piece, size);
		}
	}
	return written ? NULL : error_system("cannot copy its code to a temporary file");
}

struct binary *kcore_excerpt(const struct image *image)
{
	program_header_vec segments = { 0 };
	uint64_t size = lay_out(image, &segments);
	autoclose int fd = -1;
	struct error *error = write_excerpt(image, &segments, &fd);
	struct binary *excerpt = error ? NULL : binary_map(image->kcore->name, fd, size);

	if (error)
		warn_user("%s: %s", image->kcore->name, error->message);
	error_free(error);
	vec_free(&segments);
	return excerpt;
}
