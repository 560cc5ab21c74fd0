#include "image/debug_info.h"

#include <errno.h>

#include "image/find/finder.h"
#include "image/kernel/module.h"
#include "image/name.h"

/* A module's DWARF is relocated to here, clear of its sections that are not loaded. */
#define MODULE_DWARF_BASE UINT64_C(0x10000000)

struct image_files {
	struct embedded_files *embedded;

	/* The kernel and its modules share it. */
	char *kallsyms_name;
	struct kallsyms *kallsyms;
};

struct debug_info {
	const struct image_files *image_files;
	enum image_kind kind;
	char *path;
	uint64_t slide;
	struct binary *file, *debug_file, *supplement;

	struct kallsyms *kallsyms;
	uint64_t kallsyms_slide; /* from an offset to its address there */

	bool symbols_read, lines_read;
	struct symbols symbols, plt;
	struct lines *lines;
};

struct image_files *image_files_new(void)
{
	return xmemdup(&(struct image_files){ .embedded = embedded_files_new() },
		       sizeof(struct image_files));
}

void image_files_free(struct image_files *image_files)
{
	if (!image_files)
		return;
	kallsyms_free(image_files->kallsyms);
	free(image_files->kallsyms_name);
	embedded_files_free(image_files->embedded);
	free(image_files);
}

struct error *image_files_add(struct image_files *image_files, const struct record *record)
{
	return embedded_files_add(image_files->embedded, record);
}

static struct binary *reopen(const struct image_files *image_files, const char *name,
			     struct bytes build_id)
{
	struct binary *file = *name ? embedded_files_open(image_files->embedded, name) : NULL;

	if (*name && !file)
		warn_user("%s: %s; it was there for cs-decode, but gives no names now", name,
			  errno == EINVAL ? "Not a regular file" : strerror(errno));
	if (!file || !build_id.size || build_id_matches(build_id, file->build_id))
		return file;
	warn_user("%s: its build ID has changed since cs-decode read it, so it gives no names",
		  name);
	binary_close(file);
	return NULL;
}

static struct kallsyms *shared_kallsyms(struct image_files *image_files, const char *name)
{
	if (!image_files->kallsyms_name) {
		image_files->kallsyms_name = xstrdup(name);
		image_files->kallsyms =
			kallsyms_read(reopen(image_files, name, (struct bytes){ 0 }));
	}
	return strcmp(name, image_files->kallsyms_name) == 0 ? image_files->kallsyms : NULL;
}

struct debug_info *debug_info_open(struct image_files *image_files,
				   const struct image_record *image)
{
	struct debug_info *info = xcalloc(1, sizeof(*info));
	bool has_file = image_status_is_usable(image->status) && *image->file;

	info->image_files = image_files;
	info->kind = image->kind;
	info->path = xstrdup(image->path);
	info->slide = image->slide;
	if (has_file)
		info->file = reopen(image_files, image->file, image->build_id);
	if (info->file)
		info->debug_file = reopen(image_files, image->debug_file, image->build_id);
	if (*image->kallsyms)
		info->kallsyms = shared_kallsyms(image_files, image->kallsyms);
	/* With no vmlinux, kallsyms takes its place as the origin of the kernel's offsets. */
	info->kallsyms_slide = image->kind == IMAGE_KERNEL && !has_file ? 0 : image->slide;
	return info;
}

void debug_info_close(struct debug_info *info)
{
	if (!info)
		return;
	lines_close(info->lines);
	symbols_free(&info->symbols);
	symbols_free(&info->plt);
	binary_close(info->supplement);
	binary_close(info->debug_file);
	binary_close(info->file);
	free(info->path);
	free(info);
}

const struct binary *debug_info_file(const struct debug_info *info)
{
	bool structured = info->file && info->file->elf && info->kind != IMAGE_DUMP;

	return structured ? info->file : NULL;
}

bool debug_info_address(const struct debug_info *info, uint64_t offset, uint64_t *address)
{
	*address = offset;
	return debug_info_file(info) &&
	       (info->kind != IMAGE_ELF || binary_address_of(info->file, offset, address));
}

static bool offset_of(const struct debug_info *info, uint64_t address, uint64_t *offset)
{
	*offset = address;
	return info->kind != IMAGE_ELF || binary_offset_of(info->file, address, offset);
}

size_t debug_info_read(const struct debug_info *info, uint64_t offset, void *to, size_t size)
{
	const struct binary *file = info->file;

	if (!file || info->kind == IMAGE_MODULE ||
	    (info->kind == IMAGE_KERNEL && !binary_offset_of(file, offset, &offset)))
		return 0;
	size = MIN(size, subtract_saturating(file->bytes.size, offset));
	if (size)
		memcpy(to, file->bytes.data + offset, size);
	return size;
}

static struct module module_in(const struct debug_info *info, const struct binary *file)
{
	struct module module = {
		.file = file, .path = info->path, .address = info->slide, .kallsyms = info->kallsyms
	};

	module_place(&module);
	return module;
}

static bool add_symbols(struct debug_info *info, const struct binary *file, uint32_t table_type)
{
	if (!file || info->kind != IMAGE_MODULE)
		return file && symbols_add_elf(&info->symbols, file, table_type, NULL);

	struct module module = module_in(info, file);
	bool added = symbols_add_elf(&info->symbols, file, table_type, &module.sections);

	vec_free(&module.sections);
	return added;
}

static void read_symbols(struct debug_info *info)
{
	const struct binary *file = debug_info_file(info);

	if (info->symbols_read || !file)
		return;
	info->symbols_read = true;
	if (!add_symbols(info, info->debug_file, SHT_SYMTAB) &&
	    !add_symbols(info, file, SHT_SYMTAB) && !info->debug_file) {
		info->debug_file = binary_mini_debug(file);
		add_symbols(info, info->debug_file, SHT_SYMTAB);
	}
	add_symbols(info, file, SHT_DYNSYM);
	symbols_index(&info->symbols);
	if (info->kind == IMAGE_ELF)
		symbols_add_plt(&info->plt, file, &info->symbols);
	symbols_index(&info->plt);
}

/* `shift` leads from an offset to its address among the symbols. */
static struct function function_of(const struct symbols *symbols, const struct range *range,
				   uint64_t shift)
{
	return (struct function){ range->start - shift, range->end - range->start,
				  symbols->all.items[range->value].name };
}

static const struct range *find_shifted(const struct symbols *symbols, uint64_t offset,
					uint64_t shift, uint64_t *until)
{
	uint64_t address = offset + shift, end = add_saturating(address, *until - offset);
	const struct range *range = ranges_find(&symbols->ranges, address, &end);

	*until = end - shift;
	return range;
}

static bool is_listed_here(const struct debug_info *info, const struct range *range)
{
	const struct symbol *symbol = &info->kallsyms->symbols.all.items[range->value];

	return info->kind == IMAGE_KERNEL ||
	       (range->start >= info->slide && kallsyms_is_of_module(symbol, info->path));
}

bool debug_info_function_at(struct debug_info *info, uint64_t offset, struct function *function,
			    uint64_t *until)
{
	const struct symbols *tables[] = { &info->plt, &info->symbols };
	const struct range *range;
	uint64_t address;

	read_symbols(info);
	for (size_t i = 0; i < ARRAY_SIZE(tables) && debug_info_address(info, offset, &address);
	     i++) {
		if ((range = find_shifted(tables[i], offset, address - offset, until))) {
			*function = function_of(tables[i], range, address - offset);
			return true;
		}
	}
	if (!info->kallsyms)
		return false;
	range = find_shifted(&info->kallsyms->symbols, offset, info->kallsyms_slide, until);
	if (!range || !is_listed_here(info, range))
		return false;
	*function = function_of(&info->kallsyms->symbols, range, info->kallsyms_slide);
	return true;
}

static void list_functions(const struct debug_info *info, const struct symbols *symbols,
			   function_vec *functions)
{
	uint64_t offset;

	vec_each(range, &symbols->ranges)
		if (offset_of(info, range->start, &offset))
			vec_push(functions, function_of(symbols, range, range->start - offset));
}

static int compare_functions(const void *left, const void *right)
{
	return COMPARE(((const struct function *)left)->offset,
		       ((const struct function *)right)->offset);
}

void debug_info_functions(struct debug_info *info, function_vec *functions)
{
	read_symbols(info);
	list_functions(info, &info->symbols, functions);
	list_functions(info, &info->plt, functions);
	if (info->kallsyms && !info->symbols.ranges.count)
		vec_each(range, &info->kallsyms->symbols.ranges)
			if (is_listed_here(info, range))
				vec_push(functions, function_of(&info->kallsyms->symbols, range,
								info->kallsyms_slide));
	vec_sort(functions, compare_functions);
}

static uint64_t lowest_code_address(const struct binary *file)
{
	uint64_t lowest = UINT64_MAX;

	section_each(section, file)
	{
		GElf_Shdr header = section_header(section);

		if (header.sh_flags & SHF_EXECINSTR)
			lowest = MIN(lowest, header.sh_addr);
	}
	return lowest;
}

static uint64_t dwarf_base(const struct debug_info *info)
{
	return info->kind == IMAGE_MODULE ? MODULE_DWARF_BASE : 0;
}

static struct lines *lines_of(struct debug_info *info)
{
	if (info->lines_read || !debug_info_file(info))
		return info->lines;

	const struct binary *file = info->debug_file ?: info->file;

	if (info->kind == IMAGE_MODULE) {
		struct module module = module_in(info, file);

		module_link_dwarf(&module, MODULE_DWARF_BASE);
		vec_free(&module.sections);
	}
	info->supplement = find_supplement(info->image_files->embedded, file);
	info->lines =
		lines_open(file, info->supplement, dwarf_base(info) ?: lowest_code_address(file));
	info->lines_read = true;
	return info->lines;
}

void debug_info_lines_at(struct debug_info *info, uint64_t offset, source_line_vec *lines,
			 uint64_t *until)
{
	uint64_t address;

	lines->count = 0;
	if (!lines_of(info) || !debug_info_address(info, offset, &address))
		return;
	address += dwarf_base(info);

	uint64_t end = add_saturating(address, *until - offset);

	lines_at(info->lines, address, lines, &end);
	*until = offset + (end - address);
}

void debug_info_line_rows(struct debug_info *info, line_row_vec *rows)
{
	size_t kept = rows->count;

	if (lines_of(info))
		lines_rows(info->lines, rows);
	for (size_t i = kept; i < rows->count; i++) {
		struct line_row row = rows->items[i];

		if (offset_of(info, row.offset - dwarf_base(info), &row.offset))
			rows->items[kept++] = row;
	}
	rows->count = kept;
}
