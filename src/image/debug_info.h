/*
 * What the files of an IMAGE record hold: segments, code, symbols and source lines. Places are
 * image offsets, as enum image_kind defines them. Each table is read when it is first asked for.
 * Strings last until debug_info_refresh() or debug_info_close().
 */
#pragma once

#include "image/elf/lines.h"
#include "stream/flow.h"

/* Opens the images of one stream. */
struct image_files;
struct debug_info;

struct function {
	uint64_t offset, size;	  /* the size is 0 for a BPF program, which fills its image */
	const char *linkage_name; /* see demangle() */
	bool unnamed;		  /* it has no symbol, and is called BINARY+0xOFFSET */
	bool is_part;		  /* such as NAME.cold, of the function at the offset `parent` */
	uint64_t parent;
};

/* A segment of a program or of vmlinux, or a section of a module that has a known place. */
struct image_segment {
	uint64_t offset, size;
	uint64_t address; /* where it was linked; in a module, the same as the offset */
	uint64_t file_offset;
	bool executable;
};

typedef VEC(struct function) function_vec;
typedef VEC(struct image_segment) image_segment_vec;

struct image_files *image_files_new(void);

/* Close each debug_info first. */
void image_files_free(struct image_files *image_files);

/* Takes in FILE and FILE_DATA records, and ignores the others. */
struct error *image_files_add(struct image_files *image_files, const struct record *record);

/*
 * An image that cs-decode did not find gives nothing. Nor does one whose file has since gone or
 * changed, and the user is warned of that.
 */
struct debug_info *debug_info_open(struct image_files *image_files,
				   const struct image_record *image);
void debug_info_close(struct debug_info *info);

/*
 * Call it before using one that has been open for a while. It lets go of a file that has been
 * rewritten, with a warning, and takes in what has been added to a perf map.
 */
void debug_info_refresh(struct debug_info *info);

/* The ELF file, with its type, entry point, build ID and segments; or NULL. */
const struct binary *debug_info_file(const struct debug_info *info);

/* The separate debug file that the record names, or NULL. */
const struct binary *debug_info_debug_file(const struct debug_info *info);

/* Appends them all. There are none without an ELF file. */
void debug_info_segments(const struct debug_info *info, image_segment_vec *segments);

/* The link-time address of an offset. False if no segment holds it. */
bool debug_info_address(const struct debug_info *info, uint64_t offset, uint64_t *address);

/*
 * Returns how many of the bytes from `offset` on are known: from the kcore that cs-decode read, if
 * it is still there, or else from the file, in which a module's code is not relocated.
 */
size_t debug_info_read(struct debug_info *info, uint64_t offset, void *to, size_t size);

/* These append all there are: functions by offset, one for each, and rows unit by unit. */
void debug_info_functions(struct debug_info *info, function_vec *functions);
void debug_info_line_rows(struct debug_info *info, line_row_vec *rows);

/* These three lower `until` to the next offset at which the answer may differ. */
bool debug_info_function_at(struct debug_info *info, uint64_t offset, struct function *function,
			    uint64_t *until);

/* Sets `lines` to the line at the offset, and then each line that it was inlined into. */
void debug_info_lines_at(struct debug_info *info, uint64_t offset, source_line_vec *lines,
			 uint64_t *until);

/*
 * The instruction set, by the mapping symbols, or else by the function's Thumb bit or the ELF
 * machine; with no file, A64. False for data among the code.
 */
bool debug_info_isa_at(struct debug_info *info, uint64_t offset, enum isa *isa, uint64_t *until);
