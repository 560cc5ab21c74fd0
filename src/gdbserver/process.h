/*
 * The process that gdb is shown: its threads, its files, and the memory that is known. A trace
 * holds no data, so that is only code, and what the files say is read-only.
 */
#pragma once

#include "gdbserver/history.h"

struct image_files;

enum architecture {
	ARCHITECTURE_AARCH64,
	ARCHITECTURE_ARM,
	ARCHITECTURE_ARM_M
};

/* An ELF file that gdb is to load. */
struct object {
	char *path, *debug_path; /* the second may be NULL */
	uint64_t address;	 /* of its first segment */
	VEC(uint64_t) sections;	 /* of a module: the address of each that takes memory, or 0 */
	bool loaded;		 /* false while another holds its addresses */

	/* private */
	uint32_t image;
	uint64_t bias, low, high, last_use;
};

struct process {
	struct flow_history *history;
	enum architecture architecture;
	VEC(uint32_t)
	thread_ids; /* gdb's, by the history's thread; 0 for those of other processes */
	uint32_t first_thread, last_thread; /* to run */
	VEC(struct object) objects;
	const struct object *program; /* NULL if none seems to be it */

	/* A file that names the code that ran in no object, such as the kernel's; or NULL. */
	char *symbols_path;
	size_t symbol_sections;

	/* private */
	struct image_files *files;
	VEC(struct debug_info *) images;
	VEC(struct process_mapping) mappings;
	char *folder;
	VEC(char *) made;
};

/*
 * Chooses the process that ran last, with that PID unless it is NONE, and borrows the history and
 * the files. Files that gdb cannot read in place go to a temporary folder. Call process_close(),
 * which removes it, even after a failure.
 */
struct error *process_open(struct process *process, struct flow_history *history,
			   struct image_files *files, int32_t pid);
void process_close(struct process *process);

/* Whether gdb can be shown the block: it cannot show 32-bit and 64-bit code at once. */
static inline bool process_shows(const struct process *process, const struct history_block *block)
{
	return !block->key.gap &&
	       (block->key.isa == ISA_A64) == (process->architecture == ARCHITECTURE_AARCH64);
}

/* The block's object if it is not loaded; otherwise NULL. */
struct object *process_displaced(const struct process *process, const struct history_block *block);

/* Loads an object, in place of those that share its addresses. */
void process_load(struct process *process, struct object *object);

/* Returns how many bytes from `address` on are known. Where code has changed, `current` decides. */
size_t process_read(struct process *process, const struct history_block *current, uint64_t address,
		    uint8_t *to, size_t size);
