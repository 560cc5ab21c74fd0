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
 * and 4 to 6 are tried only if the recording has one.
 */
#pragma once

#include "image/find/finder.h"
#include "image/kernel/kallsyms.h"

/* A symbol of the kernel, with its running address; 0 if the recording does not tell. */
struct reference_symbol {
	const char *name;
	uint64_t address;
};

struct boot {
	struct kallsyms *kallsyms; /* or NULL */
	bool other_boot;	   /* kallsyms has the kernel elsewhere, and so its modules too */
	char *kcore;		   /* a path, or NULL */
	bool live;		   /* it is that of the kernel that runs now */
};

/* Fills a zeroed `boot`, and warns of what it must pass over. */
void boot_find(struct boot *boot, const struct finder *finder, struct reference_symbol reference,
	       struct bytes build_id);
void boot_free(struct boot *boot);

/*
 * What an ELF core holds between two addresses, up to 256 MiB, as a core of its own in memory:
 * /proc/kcore cannot be mapped, and spans terabytes. NULL if it holds nothing there, cannot be read
 * or is not of an Arm kernel.
 */
struct binary *kcore_excerpt(const char *path, uint64_t start, uint64_t end);
