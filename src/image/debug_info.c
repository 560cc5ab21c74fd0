#include "image/debug_info.h"

#include <errno.h>

#include "image/elf/unwind.h"
#include "image/find/finder.h"
#include "image/jit/jitdump.h"
#include "image/jit/perf_map.h"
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
	char *kcore_name; /* until it is opened */
	struct binary *kcore;
	struct kallsyms *kallsyms;
	uint64_t kallsyms_slide; /* from an offset to its address there */

	/* All that follows comes from the files, and goes with them. */
	struct binary *file, *debug_file, *mini_debug, *supplement;
	image_segment_vec segments;
	bool symbols_read, unnamed_read, lines_read;
	struct symbols symbols, plt, unnamed;
	struct lines *lines;
	struct jitdump jitdump;
	size_t perf_map_size;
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

/* The file must have the build ID or the checksum, where either is given. */
static struct binary *reopen(const struct debug_info *info, const char *name, struct bytes build_id,
			     uint64_t checksum)
{
	bool grows = info->kind == IMAGE_JIT || info->kind == IMAGE_ANONYMOUS;
	struct binary *file =
		*name ? embedded_files_open(info->image_files->embedded, name, grows) : NULL;

	if (*name && !file)
		warn_user("%s: %s; it was there for cs-decode, but gives no names now", name,
			  errno == EINVAL ? "Not a regular file" : strerror(errno));
	if (!file || grows ||
	    (build_id.size ? build_id_matches(build_id, file->build_id)
			   : !checksum || checksum == binary_checksum(file)))
		return file;
	warn_user("%s: %s has changed since cs-decode read it, so it gives no names", name,
		  build_id.size ? "its build ID" : "it");
	binary_close(file);
	return NULL;
}

static void open_kallsyms(struct debug_info *info, struct image_files *files,
			  const struct image_record *image)
{
	if (!files->kallsyms_name) {
		files->kallsyms_name = xstrdup(image->kallsyms);
		files->kallsyms =
			kallsyms_read(reopen(info, image->kallsyms, (struct bytes){ 0 }, 0));
	}
	if (strcmp(image->kallsyms, files->kallsyms_name) == 0)
		info->kallsyms = files->kallsyms;
	info->kallsyms_slide = image->slide;
	/* With no vmlinux, it may be of another boot. Format 1.0 took the offsets from it. */
	if (image->kind == IMAGE_KERNEL && !(image_status_is_usable(image->status) && *image->file))
		info->kallsyms_slide =
			image->text ? kallsyms_text(info->kallsyms) - image->text : 0;
}

/* The caller frees its `sections`. */
static struct module module_in(const struct debug_info *info, const struct binary *file)
{
	struct module module = {
		.file = file, .path = info->path, .address = info->slide, .kallsyms = info->kallsyms
	};

	module_place(&module);
	return module;
}

static void read_segments(struct debug_info *info)
{
	if (info->kind != IMAGE_MODULE) {
		vec_each(from, &info->file->segments)
			vec_push(&info->segments,
				 (struct image_segment){ info->kind == IMAGE_KERNEL ? from->address
										    : from->offset,
							 from->size, from->address, from->offset,
							 from->executable });
		return;
	}

	struct module module = module_in(info, info->file);

	section_each(section, info->file->elf) {
		GElf_Shdr header = section_header(section);
		uint64_t place = module.sections.items[elf_ndxscn(section)];

		if (place != UNPLACED && header.sh_type != SHT_NOBITS && header.sh_size)
			vec_push(&info->segments,
				 (struct image_segment){ place, header.sh_size, place,
							 header.sh_offset, true });
	}
	vec_free(&module.sections);
}

struct debug_info *debug_info_open(struct image_files *image_files,
				   const struct image_record *image)
{
	struct debug_info *info = xmemdup(&(struct debug_info){ .image_files = image_files,
								.kind = image->kind,
								.path = xstrdup(image->path),
								.slide = image->slide },
					  sizeof(*info));

	if (image_status_is_usable(image->status))
		info->file = reopen(info, image->file, image->build_id, image->checksum);
	if (info->file || image->kind == IMAGE_ANONYMOUS)
		info->debug_file = reopen(info, image->debug_file, image->build_id, 0);
	if (image->kcore && *image->kcore)
		info->kcore_name = xstrdup(image->kcore);
	if (*image->kallsyms)
		open_kallsyms(info, image_files, image);
	if (debug_info_file(info))
		read_segments(info);
	if (image->kind == IMAGE_JIT)
		info->jitdump.file = info->file;
	return info;
}

static void close_files(struct debug_info *info)
{
	lines_close(info->lines);
	jitdump_free(&info->jitdump);
	symbols_free(&info->symbols);
	symbols_free(&info->plt);
	symbols_free(&info->unnamed);
	vec_free(&info->segments);
	binary_close(info->supplement);
	binary_close(info->mini_debug);
	binary_close(info->debug_file);
	binary_close(info->file);
	info->file = info->debug_file = info->mini_debug = info->supplement = NULL;
	info->lines = NULL;
}

void debug_info_close(struct debug_info *info)
{
	if (!info)
		return;
	close_files(info);
	binary_close(info->kcore);
	free(info->kcore_name);
	free(info->path);
	free(info);
}

void debug_info_refresh(struct debug_info *info)
{
	const struct binary *all[] = { info->file, info->debug_file, info->supplement };

	for (size_t i = 0; i < ARRAY_SIZE(all); i++) {
		if (all[i] && !all[i]->grows && binary_has_changed(all[i])) {
			warn_user("%s: changed while it was being read, so it gives no more names",
				  all[i]->name);
			close_files(info);
			return;
		}
	}
	if (info->perf_map_size &&
	    binary_read(info->debug_file, info->perf_map_size, &(char){ 0 }, 1)) {
		symbols_free(&info->symbols);
		info->symbols_read = false;
	}
}

const struct binary *debug_info_file(const struct debug_info *info)
{
	bool structured = info->file && info->file->elf && info->kind != IMAGE_DUMP;

	return structured ? info->file : NULL;
}

const struct binary *debug_info_debug_file(const struct debug_info *info)
{
	return info->debug_file;
}

void debug_info_segments(const struct debug_info *info, image_segment_vec *segments)
{
	vec_append(segments, info->segments.items, info->segments.count);
}

static const struct image_segment *segment_at(const struct debug_info *info, uint64_t offset)
{
	vec_each(segment, &info->segments)
		if (offset - segment->offset < segment->size)
			return segment;
	return NULL;
}

bool debug_info_address(const struct debug_info *info, uint64_t offset, uint64_t *address)
{
	const struct image_segment *segment = segment_at(info, offset);

	*address = segment ? offset - segment->offset + segment->address : offset;
	return segment;
}

static bool offset_of(const struct debug_info *info, uint64_t address, uint64_t *offset)
{
	*offset = address;
	return info->kind != IMAGE_ELF || binary_offset_of(info->file, address, offset);
}

static size_t read_kcore(struct debug_info *info, uint64_t address, void *to, size_t size)
{
	if (info->kcore_name)
		info->kcore = name_is_embedded(info->kcore_name)
				      ? embedded_files_open(info->image_files->embedded,
							    info->kcore_name, false)
				      : binary_open_core(info->kcore_name);
	free(info->kcore_name);
	info->kcore_name = NULL;
	if (info->kcore)
		vec_each(segment, &info->kcore->segments)
			if (address - segment->address < segment->size)
				return binary_read(
					info->kcore, address - segment->address + segment->offset,
					to,
					MIN(size, segment->size - (address - segment->address)));
	return 0;
}

size_t debug_info_read(struct debug_info *info, uint64_t offset, void *to, size_t size)
{
	const struct image_segment *segment = segment_at(info, offset);
	size_t got = read_kcore(info, offset + info->slide, to, size);

	if (got)
		return got;
	if (segment)
		return binary_read(info->file, offset - segment->offset + segment->file_offset, to,
				   MIN(size, segment->size - (offset - segment->offset)));
	return info->file && info->kind != IMAGE_KERNEL && info->kind != IMAGE_MODULE
		       ? binary_read(info->file, offset, to, size)
		       : 0;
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

	if (info->symbols_read)
		return;
	info->symbols_read = true;
	if (info->kind == IMAGE_ANONYMOUS && info->debug_file)
		info->perf_map_size = MAX(perf_map_read(&info->symbols, info->debug_file), 1);
	if (!file)
		return;
	if (!add_symbols(info, info->debug_file, SHT_SYMTAB) &&
	    !add_symbols(info, file, SHT_SYMTAB) && !info->debug_file) {
		info->mini_debug = binary_mini_debug(file);
		add_symbols(info, info->mini_debug, SHT_SYMTAB);
	}
	add_symbols(info, file, SHT_DYNSYM);
	symbols_index(&info->symbols);
	if (info->kind == IMAGE_ELF)
		symbols_add_plt(&info->plt, file, &info->symbols);
	symbols_index(&info->plt);
}

/* The functions that the unwind tables have, and that begin where no symbol does. */
static struct symbols *unnamed_functions(struct debug_info *info)
{
	range_vec all = { 0 };
	const char *name = basename(info->path);
	uint64_t offset, until = 0;

	if (info->unnamed_read || info->kind != IMAGE_ELF || !debug_info_file(info))
		return &info->unnamed;
	info->unnamed_read = true;
	unwind_add_functions(&all, info->file);
	vec_each(range, &all) {
		if (ranges_find(&info->symbols.ranges, range->start, &until) ||
		    ranges_find(&info->plt.ranges, range->start, &until) ||
		    !offset_of(info, range->start, &offset))
			continue;
		vec_push(&info->unnamed.strings, xasprintf("%s+0x%" PRIx64, name, offset));
		vec_push(&info->unnamed.all,
			 (struct symbol){ .address = range->start,
					  .size = range->end - range->start,
					  .name = *vec_last(&info->unnamed.strings) });
	}
	vec_free(&all);
	symbols_index(&info->unnamed);
	return &info->unnamed;
}

/* Here and below, `shift` leads from an offset to its address among the symbols. */
static struct function function_of(const struct debug_info *info, struct symbols *symbols,
				   const struct range *range, uint64_t shift)
{
	const struct symbol *symbol = &symbols->all.items[range->value],
			    *parent = symbols_parent(symbols, symbol);
	struct function function = { .offset = range->start - shift,
				     .size = range->end - range->start,
				     .linkage_name = symbol->name,
				     .unnamed = symbols == &info->unnamed };

	function.is_part = parent &&
			   offset_of(info, parent->address - (info->kind == IMAGE_ELF ? 0 : shift),
				     &function.parent) &&
			   function.parent != function.offset;
	return function;
}

static const struct range *find_shifted(const range_vec *ranges, uint64_t offset, uint64_t shift,
					uint64_t *until)
{
	uint64_t address = offset + shift, end = add_saturating(address, *until - offset);
	const struct range *range = ranges_find(ranges, address, &end);

	*until = end - shift;
	return range;
}

/* kallsyms also has the other modules' symbols. */
static bool is_of_image(const struct debug_info *info, const struct symbols *symbols,
			const struct range *range)
{
	const struct symbol *symbol = &symbols->all.items[range->value];

	return info->kind != IMAGE_MODULE || symbols == &info->symbols ||
	       (range->start >= info->slide && kallsyms_is_of_module(symbol, info->path));
}

static bool look_up(const struct debug_info *info, struct symbols *symbols, uint64_t offset,
		    uint64_t shift, struct function *function, uint64_t *until)
{
	const struct range *range = find_shifted(&symbols->ranges, offset, shift, until);

	if (!range || !is_of_image(info, symbols, range))
		return false;
	*function = function_of(info, symbols, range, shift);
	return true;
}

static struct function function_in_jitdump(struct debug_info *info, const struct jit_function *from)
{
	return (struct function){ .offset = from->offset,
				  .size = from->size,
				  .linkage_name = jitdump_name(&info->jitdump, from) };
}

bool debug_info_function_at(struct debug_info *info, uint64_t offset, struct function *function,
			    uint64_t *until)
{
	const struct jit_function *jitted =
		info->jitdump.file ? jitdump_function_at(&info->jitdump, offset) : NULL;
	uint64_t address;

	if (jitted) {
		*function = function_in_jitdump(info, jitted);
		*until = MIN(*until, jitted->offset + jitted->size);
		return true;
	}
	if (info->kind == IMAGE_GENERATED) {
		*function = (struct function){ .linkage_name = info->path };
		return true;
	}
	read_symbols(info);
	if ((debug_info_address(info, offset, &address) || info->kind == IMAGE_ANONYMOUS) &&
	    (look_up(info, &info->plt, offset, address - offset, function, until) ||
	     look_up(info, &info->symbols, offset, address - offset, function, until) ||
	     look_up(info, unnamed_functions(info), offset, address - offset, function, until)))
		return true;
	return info->kallsyms && look_up(info, kallsyms_symbols(info->kallsyms), offset,
					 info->kallsyms_slide, function, until);
}

static void list_functions(const struct debug_info *info, struct symbols *symbols, uint64_t slide,
			   function_vec *functions)
{
	uint64_t offset;

	vec_each(range, &symbols->ranges)
		if (is_of_image(info, symbols, range) &&
		    offset_of(info, range->start - slide, &offset))
			vec_push(functions,
				 function_of(info, symbols, range, range->start - offset));
}

static int compare_functions(const void *left, const void *right)
{
	return COMPARE(((const struct function *)left)->offset,
		       ((const struct function *)right)->offset);
}

static void read_whole_jitdump(struct debug_info *info)
{
	if (info->jitdump.file)
		jitdump_function_at(&info->jitdump, UINT64_MAX);
}

void debug_info_functions(struct debug_info *info, function_vec *functions)
{
	read_symbols(info);
	list_functions(info, &info->symbols, 0, functions);
	list_functions(info, &info->plt, 0, functions);
	list_functions(info, unnamed_functions(info), 0, functions);
	if (info->kallsyms && !info->symbols.ranges.count && info->kind != IMAGE_GENERATED)
		list_functions(info, kallsyms_symbols(info->kallsyms), info->kallsyms_slide,
			       functions);
	read_whole_jitdump(info);
	vec_each(jitted, &info->jitdump.functions)
		vec_push(functions, function_in_jitdump(info, jitted));
	vec_sort(functions, compare_functions);
}

bool debug_info_isa_at(struct debug_info *info, uint64_t offset, enum isa *isa, uint64_t *until)
{
	const struct range *range;
	uint64_t address;

	read_symbols(info);
	*isa = debug_info_file(info) && info->file->machine == EM_ARM ? ISA_A32 : ISA_A64;
	if (!debug_info_address(info, offset, &address))
		return true;
	if ((range = find_shifted(&info->symbols.mapping, offset, address - offset, until))) {
		*isa = range->value == 't' ? ISA_T32 : *isa;
		return range->value != 'd';
	}
	range = find_shifted(&info->symbols.ranges, offset, address - offset, until);
	if (*isa == ISA_A32 &&
	    (range ? info->symbols.all.items[range->value].thumb : info->file->entry & 1))
		*isa = ISA_T32;
	return true;
}

/* Functions that run from RAM may lie in a section of data. */
static uint64_t lowest_code_address(const struct debug_info *info, const struct binary *file)
{
	uint64_t lowest = info->symbols.all.count ? info->symbols.all.items[0].address : UINT64_MAX;

	section_each(section, file->elf) {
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
	info->lines_read = true;
	read_symbols(info);

	struct binary *file = info->debug_file ?: info->file;

	binary_expand_dwarf(file);
	if (info->kind == IMAGE_MODULE) {
		struct module module = module_in(info, file);

		module_link_dwarf(&module, MODULE_DWARF_BASE);
		vec_free(&module.sections);
	}
	if ((info->supplement = find_supplement(info->image_files->embedded, file)))
		binary_expand_dwarf(info->supplement);
	info->lines = lines_open(file, info->supplement, &info->symbols,
				 dwarf_base(info) ?: lowest_code_address(info, file));
	return info->lines;
}

void debug_info_lines_at(struct debug_info *info, uint64_t offset, source_line_vec *lines,
			 uint64_t *until)
{
	uint64_t address;

	lines->count = 0;
	if (info->jitdump.file)
		jitdump_lines_at(&info->jitdump, offset, lines, until);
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
	read_whole_jitdump(info);
	vec_each(jitted, &info->jitdump.functions)
		jitdump_add_rows(&info->jitdump, jitted, rows);
}
