/* The text of /proc/kallsyms: the running addresses of the kernel's symbols and its modules'. */
#pragma once

#include "image/elf/symbols.h"

struct kallsyms {
	struct binary *file;
	struct symbols symbols; /* of code; none if kptr_restrict hid the addresses */
};

/* Takes over the file. Both pass NULL through. */
struct kallsyms *kallsyms_read(struct binary *file);
void kallsyms_free(struct kallsyms *kallsyms);

/* The address of a symbol of the kernel proper, or 0. */
uint64_t kallsyms_address(const struct kallsyms *kallsyms, const char *name);

/* Whether a symbol belongs to the module that a map's path names: [NAME] or DIRECTORY/NAME.ko. */
bool kallsyms_is_of_module(const struct symbol *symbol, const char *path);
