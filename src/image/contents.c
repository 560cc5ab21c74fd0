#include "image/contents.h"

#include <errno.h>

#include "image/build_id.h"
#include "image/elf_tables.h"
#include "image/library.h"
#include "image/lines.h"
#include "image/module.h"
#include "image/plt.h"
#include "image/supplement.h"

/* A module's DWARF is relocated to here, clear of its sections that are not loaded. */
#define MODULE_DWARF_BASE UINT64_C(0x10000000)

struct shelf {
	struct bundle *bundle;

	/* The kernel and its modules share it. */
	char *kallsyms_name;
	struct kallsyms *kallsyms;
};

struct contents {
	const struct shelf *shelf;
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

struct shelf *shelf_new(void)
{
	return xmemdup(&(struct shelf){ .bundle = bundle_new() }, sizeof(struct shelf));
}

void shelf_free(struct shelf *shelf)
{
	if (!shelf)
		return;
	kallsyms_free(shelf->kallsyms);
	free(shelf->kallsyms_name);
	bundle_free(shelf->bundle);
	free(shelf);
}

struct error *shelf_add(struct shelf *shelf, const struct record *record)
{
	return bundle_add(shelf->bundle, record);
}

static struct binary *reopen(const struct shelf *shelf, const char *name, struct bytes build_id)
{
	struct binary *file = *name ? bundle_open(shelf->bundle, name) : NULL;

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

static struct kallsyms *shared_kallsyms(struct shelf *shelf, const char *name)
{
	if (!shelf->kallsyms_name) {
		shelf->kallsyms_name = xstrdup(name);
		shelf->kallsyms = kallsyms_read(reopen(shelf, name, (struct bytes){ 0 }));
	}
	return strcmp(name, shelf->kallsyms_name) == 0 ? shelf->kallsyms : NULL;
}

struct contents *contents_open(struct shelf *shelf, const struct image_record *image)
{
	struct contents *contents = xcalloc(1, sizeof(*contents));
	bool has_file = image_status_is_usable(image->status) && *image->file;

	contents->shelf = shelf;
	contents->kind = image->kind;
	contents->path = xstrdup(image->path);
	contents->slide = image->slide;
	if (has_file)
		contents->file = reopen(shelf, image->file, image->build_id);
	if (contents->file)
		contents->debug_file = reopen(shelf, image->debug_file, image->build_id);
	if (*image->kallsyms)
		contents->kallsyms = shared_kallsyms(shelf, image->kallsyms);
	/* With no vmlinux, kallsyms takes its place as the origin of the kernel's offsets. */
	contents->kallsyms_slide = image->kind == IMAGE_KERNEL && !has_file ? 0 : image->slide;
	return contents;
}

void contents_close(struct contents *contents)
{
	if (!contents)
		return;
	lines_close(contents->lines);
	symbols_free(&contents->symbols);
	symbols_free(&contents->plt);
	binary_close(contents->supplement);
	binary_close(contents->debug_file);
	binary_close(contents->file);
	free(contents->path);
	free(contents);
}

const struct binary *contents_file(const struct contents *contents)
{
	bool structured = contents->file && contents->file->elf && contents->kind != IMAGE_DUMP;

	return structured ? contents->file : NULL;
}

bool contents_address(const struct contents *contents, uint64_t offset, uint64_t *address)
{
	*address = offset;
	return contents_file(contents) &&
	       (contents->kind != IMAGE_ELF || binary_address_of(contents->file, offset, address));
}

static bool offset_of(const struct contents *contents, uint64_t address, uint64_t *offset)
{
	*offset = address;
	return contents->kind != IMAGE_ELF || binary_offset_of(contents->file, address, offset);
}

size_t contents_read(const struct contents *contents, uint64_t offset, void *to, size_t size)
{
	const struct binary *file = contents->file;

	if (!file || contents->kind == IMAGE_MODULE ||
	    (contents->kind == IMAGE_KERNEL && !binary_offset_of(file, offset, &offset)))
		return 0;
	size = MIN(size, subtract_saturating(file->bytes.size, offset));
	if (size)
		memcpy(to, file->bytes.data + offset, size);
	return size;
}

static struct module module_in(const struct contents *contents, const struct binary *file)
{
	return (struct module){ file, contents->path, contents->slide, contents->kallsyms };
}

static bool add_symbols(struct contents *contents, const struct binary *file, uint32_t table_type)
{
	if (!file || contents->kind != IMAGE_MODULE)
		return file && symbols_add_elf(&contents->symbols, file, table_type, NULL);

	struct module module = module_in(contents, file);
	placement sections = module_placement(&module);
	bool added = symbols_add_elf(&contents->symbols, file, table_type, &sections);

	vec_free(&sections);
	return added;
}

static void read_symbols(struct contents *contents)
{
	const struct binary *file = contents_file(contents);

	if (contents->symbols_read || !file)
		return;
	contents->symbols_read = true;
	if (!add_symbols(contents, contents->debug_file, SHT_SYMTAB) &&
	    !add_symbols(contents, file, SHT_SYMTAB) && !contents->debug_file) {
		contents->debug_file = binary_mini_debug(file);
		add_symbols(contents, contents->debug_file, SHT_SYMTAB);
	}
	add_symbols(contents, file, SHT_DYNSYM);
	symbols_index(&contents->symbols);
	if (contents->kind == IMAGE_ELF)
		plt_add_symbols(&contents->plt, file, &contents->symbols);
	symbols_index(&contents->plt);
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

static bool is_listed_here(const struct contents *contents, const struct range *range)
{
	const struct symbol *symbol = &contents->kallsyms->symbols.all.items[range->value];

	return contents->kind == IMAGE_KERNEL ||
	       (range->start >= contents->slide && kallsyms_is_of_module(symbol, contents->path));
}

bool contents_function_at(struct contents *contents, uint64_t offset, struct function *function,
			  uint64_t *until)
{
	const struct symbols *tables[] = { &contents->plt, &contents->symbols };
	const struct range *range;
	uint64_t address;

	read_symbols(contents);
	for (size_t i = 0; i < ARRAY_SIZE(tables) && contents_address(contents, offset, &address);
	     i++) {
		if ((range = find_shifted(tables[i], offset, address - offset, until))) {
			*function = function_of(tables[i], range, address - offset);
			return true;
		}
	}
	if (!contents->kallsyms)
		return false;
	range = find_shifted(&contents->kallsyms->symbols, offset, contents->kallsyms_slide, until);
	if (!range || !is_listed_here(contents, range))
		return false;
	*function = function_of(&contents->kallsyms->symbols, range, contents->kallsyms_slide);
	return true;
}

static void list_functions(const struct contents *contents, const struct symbols *symbols,
			   function_vec *functions)
{
	uint64_t offset;

	for (size_t i = 0; i < symbols->ranges.count; i++) {
		const struct range *range = &symbols->ranges.items[i];

		if (offset_of(contents, range->start, &offset))
			vec_push(functions, function_of(symbols, range, range->start - offset));
	}
}

static int compare_functions(const void *left, const void *right)
{
	return COMPARE(((const struct function *)left)->offset,
		       ((const struct function *)right)->offset);
}

void contents_functions(struct contents *contents, function_vec *functions)
{
	read_symbols(contents);
	list_functions(contents, &contents->symbols, functions);
	list_functions(contents, &contents->plt, functions);
	if (contents->kallsyms && !contents->symbols.ranges.count)
		vec_each(range, &contents->kallsyms->symbols.ranges)
			if (is_listed_here(contents, range))
				vec_push(functions, function_of(&contents->kallsyms->symbols, range,
								contents->kallsyms_slide));
	vec_sort(functions, compare_functions);
}

static uint64_t lowest_code_address(const struct binary *file)
{
	uint64_t lowest = UINT64_MAX;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		GElf_Shdr header = section_header(section);

		if (header.sh_flags & SHF_EXECINSTR)
			lowest = MIN(lowest, header.sh_addr);
	}
	return lowest;
}

static uint64_t dwarf_base(const struct contents *contents)
{
	return contents->kind == IMAGE_MODULE ? MODULE_DWARF_BASE : 0;
}

static struct lines *lines_of(struct contents *contents)
{
	if (contents->lines_read || !contents_file(contents))
		return contents->lines;

	const struct binary *file = contents->debug_file ?: contents->file;
	struct module module = module_in(contents, file);

	if (contents->kind == IMAGE_MODULE)
		module_link_dwarf(&module, MODULE_DWARF_BASE);
	contents->supplement = supplement_open(contents->shelf->bundle, file);
	contents->lines = lines_open(file, contents->supplement,
				     dwarf_base(contents) ?: lowest_code_address(file));
	contents->lines_read = true;
	return contents->lines;
}

void contents_lines_at(struct contents *contents, uint64_t offset, source_line_vec *lines,
		       uint64_t *until)
{
	uint64_t address;

	lines->count = 0;
	if (!lines_of(contents) || !contents_address(contents, offset, &address))
		return;
	address += dwarf_base(contents);

	uint64_t end = add_saturating(address, *until - offset);

	lines_at(contents->lines, address, lines, &end);
	*until = offset + (end - address);
}

void contents_line_rows(struct contents *contents, line_row_vec *rows)
{
	size_t kept = rows->count;

	if (lines_of(contents))
		lines_rows(contents->lines, rows);
	for (size_t i = kept; i < rows->count; i++) {
		struct line_row row = rows->items[i];

		if (offset_of(contents, row.offset - dwarf_base(contents), &row.offset))
			rows->items[kept++] = row;
	}
	rows->count = kept;
}
