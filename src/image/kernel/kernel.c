#include "image/kernel/kernel.h"

#include "image/kernel/module.h"
#include "image/kernel/patch_sites.h"

/* perf puts the symbol's address in the map's offset. simpleperf starts the map there. */
static struct reference_symbol reference_of(const struct image *kernel)
{
	uint64_t address = kernel ? kernel->map.offset ?: kernel->map.start : 0;

	/* Only a kernel built with KALLSYMS_ALL lists _text. */
	if (!address)
		return (struct reference_symbol){ "_stext", 0 };

	const char *bracket = strrchr(kernel->map.path, ']');

	return (struct reference_symbol){ bracket && bracket[1] ? bracket + 1 : "_text", address };
}

static bool find_in_symtab(const struct binary *file, const char *name, uint64_t *address)
{
	struct symbol_table table = symbol_table_of(file, SHT_SYMTAB);
	struct table_symbol symbol;

	for (size_t i = 0; symbol_table_get(&table, i, &symbol); i++) {
		if (!symbol.undefined && strcmp(symbol.name, name) == 0) {
			*address = symbol.value;
			return true;
		}
	}
	return false;
}

static bool find_linked(const struct image *kernel, const char *name, uint64_t *address)
{
	return (kernel->file && find_in_symtab(kernel->file, name, address)) ||
	       (kernel->debug_file && find_in_symtab(kernel->debug_file, name, address));
}

static uint64_t linked_address(const struct image *kernel, const char *name)
{
	const struct binary *file = kernel->file;
	uint64_t address;

	if (find_linked(kernel, name, &address))
		return address;
	/* It is stripped. The linker script puts _text at .head.text, and _stext at .text. */
	Elf_Scn *head = strcmp(name, "_text") == 0 ? binary_section(file, ".head.text") : NULL;

	return section_header(head ?: binary_section(file, ".text")).sh_addr;
}

static uint64_t slide_of(const struct boot *boot, const struct image *kernel)
{
	struct reference_symbol reference = reference_of(kernel);
	uint64_t listed = boot->kallsyms ? kallsyms_address(boot->kallsyms, reference.name) : 0;
	uint64_t running = reference.address ?: listed;
	uint64_t linked = kernel->file ? linked_address(kernel, reference.name) : listed;

	return running && linked ? running - linked : 0;
}

/* Where a symbol of the kernel was as it ran, or 0. */
static uint64_t running_address(const struct boot *boot, const struct image *kernel,
				const char *name)
{
	uint64_t linked;

	if (boot->kallsyms && !boot->other_boot)
		return kallsyms_address(boot->kallsyms, name);
	return find_linked(kernel, name, &linked) ? linked + kernel->record.slide : 0;
}

/* A map of the kernel may have no size, or reach to the end of memory, and takes in its data. */
static struct range running_text(const struct boot *boot, const struct image *image)
{
	const struct map_record *map = &image->map;
	struct range text = { .start = map->start, .end = add_saturating(map->start, map->size) };

	if (image->record.kind == IMAGE_MODULE)
		return text;
	if (!map->start || !map->size)
		text = (struct range){ .start =
					       map->start ?: running_address(boot, image, "_stext"),
				       .end = UINT64_MAX };
	text.end = running_address(boot, image, "_etext") ?: text.end;
	return text;
}

static struct binary *embedded_kcore(struct embedded_files *embedded, const char *key,
				     struct range text)
{
	for (const struct file_record *file = NULL;
	     (file = embedded_files_next(embedded, FILE_KCORE, key, file));) {
		struct binary *kcore = embedded_files_expand(embedded, file);

		if (kcore && binary_is_arm(kcore))
			vec_each(segment, &kcore->segments)
				if (segment->address < text.end &&
				    add_saturating(segment->address, segment->size) > text.start)
					return kcore;
		binary_close(kcore);
	}
	return NULL;
}

/* The running kernel may have unloaded a module, and put another in its place. */
static bool is_still_loaded(const struct kallsyms *kallsyms, const struct image *module)
{
	if (!kallsyms)
		return false;

	const struct symbols *symbols = &kallsyms->symbols;
	uint64_t start = module->map.start, next = UINT64_MAX;
	const struct range *first = ranges_find(&symbols->ranges, start, &next);

	if (!first || first->start != start)
		first = ranges_find(&symbols->ranges, next, &(uint64_t){ 0 });
	return first && first->start - start < module->map.size &&
	       kallsyms_is_of_module(&symbols->all.items[first->value], module->map.path);
}

static struct binary *find_kcore(const struct boot *boot, const struct finder *finder,
				 const struct image *image)
{
	if (!boot->kcore && !embedded_files_next(finder->embedded, FILE_KCORE, image->key, NULL))
		return NULL;

	struct range text = running_text(boot, image);
	struct binary *kcore = embedded_kcore(finder->embedded, image->key, text);
	bool is_module = image->record.kind == IMAGE_MODULE;

	if (kcore || !boot->kcore ||
	    (is_module && boot->live && !is_still_loaded(boot->kallsyms, image)))
		return kcore;
	kcore = kcore_excerpt(boot->kcore, text.start, text.end);
	if (!kcore && !is_module && !boot->live)
		warn_user("%s: not used: it does not hold the recorded kernel's code", boot->kcore);
	return kcore;
}

static void take_segments(struct image *image, const struct binary *file, uint64_t slide)
{
	vec_each(segment, &file->segments) {
		uint64_t start = segment->address - slide;

		ranges_add(&image->known, start, add_saturating(start, segment->size),
			   segment->offset);
	}
}

static struct symbols *vmlinux_symbols(struct kernel *kernel)
{
	const struct image *image = kernel->image;

	if (image && image->file && kernel->symbols_of != image) {
		symbols_free(&kernel->symbols);
		kernel->symbols_of = image;
		if (!symbols_add_elf(&kernel->symbols, image->file, SHT_SYMTAB, NULL) &&
		    image->debug_file)
			symbols_add_elf(&kernel->symbols, image->debug_file, SHT_SYMTAB, NULL);
	}
	return &kernel->symbols;
}

static void link_module(struct kernel *kernel, struct image *image)
{
	struct module module = { .file = image->file,
				 .path = image->map.path,
				 .address = image->map.start,
				 .kallsyms = image->kallsyms ? kernel->boot.kallsyms : NULL,
				 .vmlinux = vmlinux_symbols(kernel),
				 .vmlinux_slide = kernel->image ? kernel->image->record.slide : 0 };

	module_place(&module);
	image->linked = module_link(&module, &image->known);
	patch_sites_forget(image,
			   (struct site_table){ module_link_table(&module, ".altinstructions"), 0 },
			   (struct site_table){ module_link_table(&module, "__jump_table"), 0 });
	vec_free(&module.sections);
}

/* vmlinux has no section for them. */
static struct site_table jump_labels_of(const struct image *kernel)
{
	const struct binary *file = kernel->file;
	uint64_t start, end, offset;

	if (!find_linked(kernel, "__start___jump_table", &start) ||
	    !find_linked(kernel, "__stop___jump_table", &end) ||
	    !binary_offset_of(file, start, &offset) || end - start > file->bytes.size - offset)
		return (struct site_table){ 0 };
	return (struct site_table){ { file->bytes.data + offset, end - start }, start };
}

static void take_vmlinux(struct image *image)
{
	Elf_Scn *section = binary_section(image->file, ".altinstructions");
	struct site_table alternatives = { section_bytes(section),
					   section_header(section).sh_addr };

	take_segments(image, image->file, 0);
	if (image->file->machine == EM_AARCH64)
		patch_sites_forget(image, alternatives, jump_labels_of(image));
}

/* kcore is the code that ran, whatever is wrong with the file. */
static void do_without_file(const struct finder *finder, struct image_record *record)
{
	if (record->kind == IMAGE_KERNEL && finder->options->vmlinux && *record->file)
		warn_user("%s: not used for names: it is not the recorded kernel", record->file);
	record->status = IMAGE_UNVERIFIED;
	record->file = "";
}

void kernel_load(struct kernel *kernel, const struct finder *finder, struct image *image)
{
	struct image_record *record = &image->record;
	bool host = image->map.kind == MAP_KERNEL, is_module = record->kind == IMAGE_MODULE;
	struct boot *boot = &kernel->boot;

	if (host && !kernel->boot_sought)
		boot_find(boot, finder, reference_of(kernel->image),
			  kernel->image ? kernel->image->record.build_id : (struct bytes){ 0 });
	kernel->boot_sought = true;
	record->slide = is_module ? image->map.start : slide_of(boot, image);
	/* The kallsyms of another boot can still stand in for vmlinux. */
	if (boot->kallsyms && (!boot->other_boot || !(is_module || image->file))) {
		image->kallsyms = boot->kallsyms->file;
		record->kallsyms = image->kallsyms->name;
	}
	if (host)
		image->kcore = find_kcore(boot, finder, image);
	if (image->kcore && !image->file)
		do_without_file(finder, record);
	if (image->kcore)
		take_segments(image, image->kcore, record->slide);
	else if (image->file && is_module)
		link_module(kernel, image);
	else if (image->file)
		take_vmlinux(image);
}

void kernel_free(struct kernel *kernel)
{
	symbols_free(&kernel->symbols);
	boot_free(&kernel->boot);
}
