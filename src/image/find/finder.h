/*
 * Where files are looked for. The first that is ELF for Arm, and has the build ID if one is known,
 * is taken. ROOT is --symfs or nothing. CACHE is --buildid-dir, or else ROOT/.debug with --symfs,
 * or else ~/.debug. A path below ROOT cannot leave it by "..", and with a flat --symfs is cut to
 * its last part. ID is a build ID in hex, with a slash after two digits.
 *
 * A program, library or module:
 *   1. embedded by cs-pack
 *   2. ROOT/PATH, and then the same without a final " (deleted)"
 *   3. CACHE/.build-id/ID/elf, CACHE/.build-id/ID/vdso, CACHE/.build-id/ID
 *   4. for the vdso, this process's own, if it has the build ID or this is the recording machine
 *   5. on the recording machine, what its process has mapped, through /proc/PID
 *   6. debuginfod
 *
 * With no build ID, a file on the recording machine must be the one that was mapped, by its inode,
 * generation and time. A file that is cut short is taken only if no whole one is found.
 *
 * vmlinux:
 *   1. embedded
 *   2. --vmlinux or --guestvmlinux, which ends the search
 *   3. for the host, under ROOT: /boot/vmlinux-RELEASE, /usr/lib/debug/boot/vmlinux-RELEASE,
 *      /lib/modules/RELEASE/build/vmlinux, /usr/lib/debug/lib/modules/RELEASE/vmlinux; and, with a
 *      build ID or --symfs, /vmlinux and /boot/vmlinux
 *   4. CACHE and debuginfod, as above
 *
 * The debug file of any of those that has no DWARF of its own:
 *   1. embedded
 *   2. ROOT/usr/lib/debug/.build-id/ID.debug, CACHE/.build-id/ID/debug
 *   3. the name in its .gnu_debuglink: in PATH's directory, in .debug there, and in that directory
 *      below ROOT/usr/lib/debug. Without a build ID, the link's checksum must hold
 *   4. ROOT/usr/lib/debug/PATH.debug, ROOT/usr/lib/debug/PATH
 *   5. debuginfod
 *
 * A dump is embedded, or at its path, and a jitdump at 1 or 2. For kcore and kallsyms see boot.h.
 */
#pragma once

#include "image/embedded_files.h"
#include "image/find/options.h"
#include "image/image.h"

struct finder {
	const struct finding_options *options;
	struct embedded_files *embedded;
	struct names names; /* holds these strings */
	const char *root, *cache;
	const char *release, *kcore_dir; /* as recorded */
	bool flat;
	bool on_recording_machine, host_is_known;
	uint64_t end_time; /* of the recording, or 0 */

	/* private */
	struct debuginfod *servers;
	bool connected;
};

/* With a status that is not usable, the file is the nearest miss, or NULL. The caller owns it. */
struct finding {
	struct binary *file;
	enum image_status status;
};

void finder_init(struct finder *finder, const struct finding_options *options);
void finder_free(struct finder *finder);
void finder_set_recording(struct finder *finder, const struct recording_record *recording);

/* For an image of any kind that has a file. */
struct finding find_code(struct finder *finder, const struct image *image);

/* The perf-PID.map of a process, as a growing file; or NULL. */
struct binary *find_perf_map(struct finder *finder, const char *path);

/* `path` is as recorded. NULL if there is no debug file, or no need of one. */
struct binary *find_debug_file(struct finder *finder, const char *path, const struct binary *code);

/* DIRECTORY/.build-id/ID, for the caller to free. */
char *build_id_path(const char *directory, struct bytes build_id);

/* dwz moves what several debug files have in common to a supplement, which each of them names. */
struct supplement_link {
	const char *path;
	struct bytes build_id; /* empty if the file has no link */
};

struct supplement_link supplement_link_of(const struct binary *debug_file);

/* Looks among the embedded files, and in the tree or cache that holds the debug file. Or NULL. */
struct binary *find_supplement(struct embedded_files *embedded, const struct binary *debug_file);
