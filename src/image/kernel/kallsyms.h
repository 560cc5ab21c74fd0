/* The text of /proc/kallsyms: the running addresses of the kernel's symbols and its modules'. */
#pragma once

#include "image/elf/symbols.h"

/* On arm64, the distance from _text to _stext. */
#define KERNEL_HEAD_SIZE 0x10000

struct kallsyms {
	struct binary *file;

	/* private */
	char *text;
	size_t size;
	bool parsed;
	struct symbols symbols;
};

/* Takes over the file. Both pass NULL through. */
struct kallsyms *kallsyms_read(struct binary *file);
void kallsyms_free(struct kallsyms *kallsyms);

/* False if kptr_restrict hid them, or the file is no kallsyms. */
bool kallsyms_has_addresses(const struct kallsyms *kallsyms);

/* The address of a symbol of the kernel proper, or 0; also for NULL. It searches the whole text. */
uint64_t kallsyms_address(const struct kallsyms *kallsyms, const char *name);

/* The address of _text, which only a kernel built with KALLSYMS_ALL is sure to list; or 0. */
uint64_t kallsyms_text(const struct kallsyms *kallsyms);

/* The symbols of code, indexed. The first call parses them. */
struct symbols *kallsyms_symbols(struct kallsyms *kallsyms);

/* Whether a symbol belongs to the module that a map's path names: [NAME] or DIRECTORY/NAME.ko. */
bool kallsyms_is_of_module(const struct symbol *symbol, const char *path);
