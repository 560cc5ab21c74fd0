/*
 * What is known of the host kernel as it ran: its kallsyms and its kcore. Each is the first of:
 *
 *   1. embedded by cs-pack
 *   2. --kallsyms and --kcore
 *   3. the directory that `perf record --kcore` saved
 *   4. CACHE/[kernel.kcore]/BUILD-ID/TIME, as `perf buildid-cache --kcore` leaves it
 *   5. /proc, on the recording machine
 *   6. for kallsyms, CACHE/.build-id/ID/kallsyms
 *
 * A directory is passed over if its kallsyms has the kernel at another address than the recording,
 * and 4 to 6 are tried only if the recording has one. Files that show themselves to be of another
 * kernel are passed over too.
 */
#pragma once

#include "image/find/finder.h"
#include "image/kernel/kallsyms.h"

/* A symbol of the kernel, with its running address; 0 if the recording does not tell. */
struct reference_symbol {
	const char *name;
	uint64_t address;
};

/* That by which a kernel's map places it. Takes NULL. */
struct reference_symbol reference_of(const struct image *kernel);

struct boot {
	struct kallsyms *kallsyms; /* or NULL */
	bool kallsyms_given;	   /* by --kallsyms, so that nothing ties it to the recording */
	bool other_boot;	   /* kallsyms has the kernel elsewhere, and so its modules too */
	char *kcore;		   /* a path, or NULL */
	char *forbidden_kcore;	   /* one that the user may not read, or NULL */
	bool live;		   /* kcore is that of the kernel that runs now */
	byte_vec build_id;	   /* that kcore holds; empty if it cannot be found */
};

/* Fills a zeroed `boot`, and warns of what it must pass over. `kernel` is unopened, or NULL. */
void boot_find(struct boot *boot, const struct finder *finder, const struct image *kernel);
void boot_free(struct boot *boot);

/* Warns that a kallsyms is of another kernel, and frees it. */
void boot_refuse_kallsyms(struct kallsyms *kallsyms);
