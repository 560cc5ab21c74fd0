#include "image/kernel/kernel.h"

#include "image/elf/elf_tables.h"
#include "image/kernel/kcore.h"
#include "image/kernel/module.h"
#include "image/kernel/patch_sites.h"

/* perf puts the symbol's address in the map's offset. simpleperf starts the map there. */
static struct reference reference_of(const struct loaded *kernel)
{
	uint64_t address = kernel ? kernel->map.offset ?: kernel->map.start : 0;

	/* Only a kernel built with KALLSYMS_ALL lists _text. */
	if (!address)
		return (struct reference){ "_stext", 0 };

	const char *bracket = strrchr(kernel->map.path, ']');

	return (struct reference){ bracket && bracket[1] ? bracket + 1 : "_text", address };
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

static bool find_linked(const struct loaded *kernel, const char *name, uint64_t *address)
{
	return (kernel->file && find_in_symtab(kernel->file, name, address)) ||
	       (kernel->debug_file && find_in_symtab(kernel->debug_file, name, address));
}

static uint64_t linked_address(const struct loaded *kernel, const char *name)
{
	const struct binary *file = kernel->file;
	uint64_t address;

	if (find_linked(kernel, name, &address))
		return address;
	/* It is stripped. The linker script puts _text at .head.text, and _stext at .text. */
	Elf_Scn *head = strcmp(name, "_text") == 0 ? binary_section(file, ".head.text") : NULL;

	return section_header(head ?: binary_section(file, ".text")).sh_addr;
}

static uint64_t slide_of(const struct boot *boot, const struct loaded *kernel)
{
	struct reference reference = reference_of(kernel);
	uint64_t listed = boot->kallsyms ? kallsyms_address(boot->kallsyms, reference.name) : 0;
	uint64_t running = reference.address ?: listed;
	uint64_t linked = kernel->file ? linked_address(kernel, reference.name) : listed;

	return running && linked ? running - linked : 0;
}

/* Where a symbol of the kernel was as it ran, or 0. */
static uint64_t running_address(const struct boot *boot, const struct loaded *kernel,
				const char *name)
{
	uint64_t linked;

	if (boot->kallsyms && !boot->other_boot)
		return kallsyms_address(boot->kallsyms, name);
	return find_linked(kernel, name, &linked) ? linked + kernel->image.record.slide : 0;
}

/* A map of the kernel may have no size, or reach to the end of memory, and takes in its data. */
static struct range running_text(const struct boot *boot, const struct loaded *loaded)
{
	const struct map_record *map = &loaded->map;
	struct range text = { .start = map->start, .end = add_saturating(map->start, map->size) };

	if (loaded->image.record.kind == IMAGE_MODULE)
		return text;
	if (!map->start || !map->size)
		text = (struct range){ .start = map->start
							?: running_address(boot, loaded, "_stext"),
				       .end = UINT64_MAX };
	text.end = running_address(boot, loaded, "_etext") ?: text.end;
	return text;
}

static struct binary *embedded_kcore(const struct embedded_files *embedded, const char *key,
				     struct range text)
{
	for (uint32_t id = 0; (id = embedded_files_next(embedded, FILE_KCORE, key, id));) {
		struct binary *kcore = embedded_files_open_file(embedded, id);

		for (size_t i = 0; kcore && binary_is_arm(kcore) && i < kcore->segments.count;
		     i++) {
			const struct segment *segment = &kcore->segments.items[i];

			if (segment->address < text.end &&
			    add_saturating(segment->address, segment->size) > text.start)
				return kcore;
		}
		binary_close(kcore);
	}
	return NULL;
}

/* The running kernel may have unloaded a module, and put another in its place. */
static bool is_still_loaded(const struct kallsyms *kallsyms, const struct loaded *module)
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
				 const struct loaded *loaded)
{
	if (!boot->kcore &&
	    !embedded_files_next(finder->embedded, FILE_KCORE, loaded_key(loaded), 0))
		return NULL;

	struct range text = running_text(boot, loaded);
	struct binary *kcore = embedded_kcore(finder->embedded, loaded_key(loaded), text);
	bool is_module = loaded->image.record.kind == IMAGE_MODULE;

	if (kcore || !boot->kcore ||
	    (is_module && boot->live && !is_still_loaded(boot->kallsyms, loaded)))
		return kcore;
	kcore = kcore_excerpt(boot->kcore, text.start, text.end);
	if (!kcore && !is_module && !boot->live)
		warn_user("%s: not used: it does not hold the recorded kernel's code", boot->kcore);
	return kcore;
}

static void take_segments(struct loaded *loaded, const struct binary *file, uint64_t slide)
{
	loaded->code = file->bytes.data;
	for (size_t i = 0; i < file->segments.count; i++) {
		const struct segment *segment = &file->segments.items[i];
		uint64_t start = segment->address - slide;

		ranges_add(&loaded->known, start, add_saturating(start, segment->size),
			   segment->offset);
	}
}

static struct symbols *vmlinux_symbols(struct kernel *kernel)
{
	const struct loaded *image = kernel->image;

	if (image && image->file && kernel->symbols_of != image) {
		symbols_free(&kernel->symbols);
		kernel->symbols_of = image;
		if (!symbols_add_elf(&kernel->symbols, image->file, SHT_SYMTAB, NULL) &&
		    image->debug_file)
			symbols_add_elf(&kernel->symbols, image->debug_file, SHT_SYMTAB, NULL);
	}
	return &kernel->symbols;
}

static void link_module(struct kernel *kernel, struct loaded *loaded)
{
	struct module module = { loaded->file, loaded->map.path, loaded->map.start,
				 loaded->kallsyms ? kernel->boot.kallsyms : NULL };

	module_link(&module, vmlinux_symbols(kernel),
		    kernel->image ? kernel->image->image.record.slide : 0, &loaded->relocated,
		    &loaded->known);
	loaded->code = loaded->relocated.items;

	byte_vec alternatives = module_link_table(&module, ".altinstructions");
	byte_vec labels = module_link_table(&module, "__jump_table");

	patch_sites_forget(loaded,
			   (struct site_table){ { alternatives.items, alternatives.count }, 0 },
			   (struct site_table){ { labels.items, labels.count }, 0 });
	vec_free(&alternatives);
	vec_free(&labels);
}

/* vmlinux has no section for them. */
static struct site_table jump_labels_of(const struct loaded *kernel)
{
	const struct binary *file = kernel->file;
	uint64_t start, end, offset;

	if (!find_linked(kernel, "__start___jump_table", &start) ||
	    !find_linked(kernel, "__stop___jump_table", &end) ||
	    !binary_offset_of(file, start, &offset) || end - start > file->bytes.size - offset)
		return (struct site_table){ 0 };
	return (struct site_table){ { file->bytes.data + offset, end - start }, start };
}

static void take_vmlinux(struct loaded *loaded)
{
	Elf_Scn *section = binary_section(loaded->file, ".altinstructions");
	struct site_table alternatives = { section_bytes(section),
					   section_header(section).sh_addr };

	take_segments(loaded, loaded->file, 0);
	if (loaded->file->machine == EM_AARCH64)
		patch_sites_forget(loaded, alternatives, jump_labels_of(loaded));
}

/* kcore is the code that ran, whatever is wrong with the file. */
static void do_without_file(const struct finder *finder, struct image_record *record)
{
	if (record->kind == IMAGE_KERNEL && finder->options->vmlinux && *record->file)
		warn_user("%s: not used for names: it is not the recorded kernel", record->file);
	record->status = IMAGE_UNVERIFIED;
	record->file = "";
}

void kernel_load(struct kernel *kernel, const struct finder *finder, struct loaded *loaded)
{
	struct image_record *record = &loaded->image.record;
	bool host = loaded->map.kind == MAP_KERNEL, is_module = record->kind == IMAGE_MODULE;
	struct boot *boot = &kernel->boot;

	if (host && !kernel->boot_sought)
		boot_find(boot, finder, reference_of(kernel->image),
			  kernel->image ? kernel->image->image.record.build_id
					: (struct bytes){ 0 });
	kernel->boot_sought = true;
	record->slide = is_module ? loaded->map.start : slide_of(boot, loaded);
	/* The kallsyms of another boot can still stand in for vmlinux. */
	if (boot->kallsyms && (!boot->other_boot || !(is_module || loaded->file))) {
		loaded->kallsyms = boot->kallsyms->file;
		record->kallsyms = loaded->kallsyms->name;
	}
	if (host)
		loaded->kcore = find_kcore(boot, finder, loaded);
	if (loaded->kcore && !loaded->file)
		do_without_file(finder, record);
	if (loaded->kcore)
		take_segments(loaded, loaded->kcore, record->slide);
	else if (loaded->file && is_module)
		link_module(kernel, loaded);
	else if (loaded->file)
		take_vmlinux(loaded);
}

void kernel_free(struct kernel *kernel)
{
	symbols_free(&kernel->symbols);
	boot_free(&kernel->boot);
}
