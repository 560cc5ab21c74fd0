/*
 * What the files of an IMAGE record hold: segments, code, symbols and source lines. Places are
 * image offsets, as enum image_kind defines them. Strings last until debug_info_close(), and each
 * table is read when it is first asked for.
 */
#pragma once

#include "image/elf/lines.h"
#include "stream/record.h"

/* Opens the images of one stream. */
struct image_files;
struct debug_info;

struct function {
	uint64_t offset, size;
	const char *linkage_name; /* see demangle() */
};

typedef VEC(struct function) function_vec;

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

/* The ELF file, with its type, build ID and PT_LOAD segments; or NULL. */
const struct binary *debug_info_file(const struct debug_info *info);

/* The link-time address of an offset. False if no segment holds it. */
bool debug_info_address(const struct debug_info *info, uint64_t offset, uint64_t *address);

/* Returns how many of the bytes from `offset` on the file holds. */
size_t debug_info_read(const struct debug_info *info, uint64_t offset, void *to, size_t size);

/* These append all there are: functions by offset, one for each, and rows unit by unit. */
void debug_info_functions(struct debug_info *info, function_vec *functions);
void debug_info_line_rows(struct debug_info *info, line_row_vec *rows);

/* Both lower `until` to the next offset at which the answer may differ. */
bool debug_info_function_at(struct debug_info *info, uint64_t offset, struct function *function,
			    uint64_t *until);

/* Sets `lines` to the line at the offset, and then each line that it was inlined into. */
void debug_info_lines_at(struct debug_info *info, uint64_t offset, source_line_vec *lines,
			 uint64_t *until);
