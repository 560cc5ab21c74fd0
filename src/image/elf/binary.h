/* A file mapped into memory, and what its headers say if it is ELF. It holds no descriptor. */
#pragma once

#include "base/vec.h"
#include "stream/record.h"

/* The name of the vdso, in a recording and as a file: that of the process that opens it. */
#define VDSO_NAME "[vdso]"

/* A PT_LOAD segment as far as the file holds it, or a section of code that runs outside one. */
struct elf_segment {
	uint64_t address, offset, size;
	bool executable, writable;
};

/* Which file it is, and which version of it. */
struct file_stamp {
	uint64_t device, inode;
	uint64_t size, modified; /* in nanoseconds of the wall clock */
};

struct binary {
	char *name; /* what an IMAGE record calls it */

	/*
	 * Of a file `on_disk`, these change with it, and touching what has been cut from it raises
	 * SIGBUS. So use binary_read(), or ask binary_has_changed() just before.
	 */
	struct bytes bytes;
	bool on_disk;
	bool grows;	 /* its writer may still append to it; `bytes` is empty */
	bool restricted; /* not everyone may read it */
	struct file_stamp stamp;
	int fd; /* borrowed, for a growing file that has no name; otherwise -1 */

	struct Elf *elf; /* NULL, like all that follows, unless the file is ELF */
	uint16_t type;
	uint16_t machine; /* EM_NONE if it is big-endian */
	uint64_t entry;
	struct bytes build_id;
	VEC(struct elf_segment) segments;
	uint64_t first_address;		 /* of the first PT_LOAD */
	bool cut_segments, cut_sections; /* the file ends before these do */

	/* private */
	uint8_t build_id_copy[MAX_BUILD_ID];
	VEC(void *) expanded;
};

/*
 * The caller closes what these return. They return NULL and set errno on failure, to EINVAL for
 * what is not a regular file. A compressed kernel module is expanded.
 */
struct binary *binary_open(const char *path);
struct binary *binary_map(const char *name, int fd, uint64_t size);
struct binary *binary_copy(const char *name, struct bytes bytes);
struct binary *binary_own_vdso(void);

/* `bytes` holds only the headers: /proc/kcore cannot be mapped, and spans terabytes. */
struct binary *binary_open_core(const char *path);

/* With an `fd` of -1, `name` is a path. */
struct binary *binary_open_growing(const char *name, int fd);

/* A copy of a part of a core, under a name that binary_reopen() takes. */
struct binary *binary_slice(const struct binary *core, uint64_t offset, size_t size);

/* Opens the `name` of what binary_open(), binary_own_vdso() or binary_slice() gave. */
struct binary *binary_reopen(const char *name);

/* The ELF file that another holds, compressed, as its .gnu_debugdata; or NULL. */
struct binary *binary_mini_debug(const struct binary *binary);

/* Takes NULL. */
void binary_close(struct binary *binary);

/*
 * Returns how many bytes it read: fewer at the end of the file, and none once the file has been
 * written to. One that was only deleted or renamed over still reads. Safe on several threads.
 */
size_t binary_read(const struct binary *binary, uint64_t offset, void *to, size_t size);
bool binary_has_changed(const struct binary *binary);

/* A digest of all its bytes, to recognise a file that has no build ID. Never 0. */
uint64_t binary_checksum(const struct binary *binary);

/*
 * The file as text, for the caller to free. One that was saved on Windows may have a byte-order
 * mark, or be UTF-16: of those only the ASCII is kept. Reads at most `limit` bytes.
 */
char *binary_text(const struct binary *binary, size_t limit);

/* Expands the compressed DWARF sections in place, so that they can be read and relocated. */
void binary_expand_dwarf(struct binary *binary);

bool binary_is_arm(const struct binary *binary);

/* False for a separate debug file, which has its program's headers and build ID but no code. */
bool binary_has_code(const struct binary *binary);

/* Through the segments. Both return false if none holds the place. */
bool binary_offset_of(const struct binary *binary, uint64_t address, uint64_t *offset);
bool binary_address_of(const struct binary *binary, uint64_t offset, uint64_t *address);
