/* A kernel module's file is not linked. This does what the kernel did in loading it. */
#pragma once

#include "image/elf/sections.h"
#include "image/kernel/kallsyms.h"

/* Set the first four members and zero the rest, and call module_place(). */
struct module {
	const struct binary *file; /* the module, or its debug file */
	const char *path;	   /* as recorded */
	uint64_t address;	   /* where it was loaded */
	struct kallsyms *kallsyms; /* or NULL */

	/* The kernel's symbols come from kallsyms, or else from these, which may be NULL. */
	struct symbols *vmlinux;
	uint64_t vmlinux_slide;

	placement sections; /* each one's distance from the load address; the caller frees it */
	struct symbol_table table;
};

void module_place(struct module *module);

/*
 * Returns the module's code, or NULL, and adds to `known` all of it that is certain: not a branch
 * to an unknown symbol, or one that the kernel had to send through a veneer.
 */
struct binary *module_link(const struct module *module, range_vec *known);

/*
 * Relocates, in memory, a section whose entries hold 32-bit distances to code, as if it lay at the
 * load address. Code with no place is put out of reach.
 */
struct bytes module_link_table(const struct module *module, const char *name);

/* The same for the expanded DWARF, as if loaded at `base`. Code with no place goes to address 0. */
void module_link_dwarf(const struct module *module, uint64_t base);
