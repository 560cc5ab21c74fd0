/* A file mapped into memory, and what its headers say if it is ELF. It holds no descriptor. */
#pragma once

#include "base/vec.h"

/* The name of the vdso, in a recording and as a file: that of the process that opens it. */
#define VDSO_NAME "[vdso]"

/* A PT_LOAD segment, as far as the file holds it. */
struct elf_segment {
	uint64_t address, offset, size;
	bool executable;
};

struct binary {
	char *name; /* what an IMAGE record calls it */
	struct bytes bytes;

	struct Elf *elf; /* NULL, like all that follows, unless the file is ELF */
	uint16_t type;
	uint16_t machine; /* EM_NONE if it is big-endian */
	uint64_t entry;
	struct bytes build_id;
	VEC(struct elf_segment) segments;
};

/*
 * The caller closes what these return. They return NULL and set errno on failure, to EINVAL for
 * what is not a regular file. A compressed kernel module is expanded.
 */
struct binary *binary_open(const char *path);
struct binary *binary_map(const char *name, int fd, uint64_t size);
struct binary *binary_copy(const char *name, struct bytes bytes);
struct binary *binary_own_vdso(void);

/* The ELF file that another holds, compressed, as its .gnu_debugdata; or NULL. */
struct binary *binary_mini_debug(const struct binary *binary);

/* Takes NULL. */
void binary_close(struct binary *binary);

bool binary_is_arm(const struct binary *binary);

/* False for a separate debug file, which has its program's headers and build ID but no code. */
bool binary_has_code(const struct binary *binary);

/* Through the segments. Both return false if none holds the place. */
bool binary_offset_of(const struct binary *binary, uint64_t address, uint64_t *offset);
bool binary_address_of(const struct binary *binary, uint64_t offset, uint64_t *address);
