#include <gelf.h>

#include "base/file.h"
#include "image/kernel/boot.h"

#define MAX_KERNEL_TEXT (256 * MIB)
#define MAX_SEGMENTS 1024

typedef VEC(Elf64_Phdr) segment_vec;

static bool is_selected(const segment_vec *segments, uint64_t first, uint64_t size)
{
	vec_each(segment, segments)
		if (first >= segment->p_vaddr &&
		    first + size <= segment->p_vaddr + segment->p_filesz)
			return true;
	return false;
}

/* Their offsets are still those of the source. It lists the text twice: as such, and in vmalloc. */
static void select_segments(Elf *elf, uint64_t start, uint64_t end, segment_vec *segments)
{
	uint64_t room = MAX_KERNEL_TEXT;
	GElf_Phdr from;

	for (int i = 0; room && segments->count < MAX_SEGMENTS && gelf_getphdr(elf, i, &from);
	     i++) {
		uint64_t first = MAX(start, from.p_vaddr);
		uint64_t last = MIN(end, add_saturating(from.p_vaddr, from.p_filesz));
		uint64_t size = MIN(subtract_saturating(last, first), room);

		if (from.p_type != PT_LOAD || !size || is_selected(segments, first, size))
			continue;
		room -= size;
		vec_push(segments, (Elf64_Phdr){ .p_type = PT_LOAD,
						 .p_flags = PF_R | PF_X,
						 .p_offset = from.p_offset + (first - from.p_vaddr),
						 .p_vaddr = first,
						 .p_filesz = size,
						 .p_memsz = size });
	}
}

static struct binary *copy_segments(const char *path, int fd, uint16_t machine,
				    const segment_vec *segments)
{
	const Elf64_Ehdr header = {
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
			     EV_CURRENT },
		.e_type = ET_CORE,
		.e_machine = machine,
		.e_version = EV_CURRENT,
		.e_phoff = sizeof(header),
		.e_ehsize = sizeof(header),
		.e_phentsize = sizeof(Elf64_Phdr),
		.e_phnum = (uint16_t)segments->count,
	};
	byte_vec core = { 0 };
	bool whole = segments->count;

	vec_append(&core, &header, sizeof(header));
	vec_append(&core, segments->items, segments->count * sizeof(Elf64_Phdr));
	for (size_t i = 0; whole && i < segments->count; i++) {
		Elf64_Phdr segment = segments->items[i];

		whole = file_read_at(fd, vec_reserve(&core, segment.p_filesz), segment.p_filesz,
				     segment.p_offset);
		segment.p_offset = core.count;
		core.count += segment.p_filesz;
		memcpy(core.items + header.e_phoff + i * sizeof(segment), &segment,
		       sizeof(segment));
	}

	struct binary *excerpt =
		whole ? binary_copy(path, (struct bytes){ core.items, core.count }) : NULL;

	vec_free(&core);
	return excerpt;
}

struct binary *kcore_excerpt(const char *path, uint64_t start, uint64_t end)
{
	autoclose int fd = file_open_regular(path);
	segment_vec segments = { 0 };
	GElf_Ehdr header = { 0 };

	elf_version(EV_CURRENT);

	Elf *elf = elf_begin(fd, ELF_C_READ, NULL);

	if (gelf_getehdr(elf, &header) &&
	    (header.e_machine == EM_AARCH64 || header.e_machine == EM_ARM))
		select_segments(elf, start, end, &segments);
	elf_end(elf);

	struct binary *excerpt = copy_segments(path, fd, header.e_machine, &segments);

	vec_free(&segments);
	return excerpt;
}
