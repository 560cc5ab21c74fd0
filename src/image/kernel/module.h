/* A kernel module's file is not linked. This does what the kernel did in loading it. */
#pragma once

#include "image/kernel/kallsyms.h"

struct module {
	const struct binary *file; /* the module, or its debug file */
	const char *path;	   /* as recorded */
	uint64_t address;	   /* where it was loaded */
	struct kallsyms *kallsyms; /* or NULL */
};

/* The distance of each section of code from the load address. The caller frees it. */
placement module_placement(const struct module *module);

/*
 * Sets `code` to the module's, and adds to `known` all of it that is certain: not a branch to an
 * unknown symbol, or one that the kernel had to send through a veneer. The symbols of the kernel
 * come from kallsyms, or else from `vmlinux`, moved by `slide`.
 */
void module_link(const struct module *module, struct symbols *vmlinux, uint64_t slide,
		 byte_vec *code, range_vec *known);

/*
 * A copy of a section whose entries hold 32-bit distances to code, as if it lay at the load
 * address. Code with no place is put out of reach. The caller frees it.
 */
byte_vec module_link_table(const struct module *module, const char *name);

/* Relocates the DWARF in memory, as if loaded at `base`. Code with no place goes to address 0. */
void module_link_dwarf(const struct module *module, uint64_t base);
