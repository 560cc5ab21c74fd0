#include "image/kernel/kernel.h"

#include "image/kernel/module.h"
#include "image/kernel/patch_sites.h"

/* Where arm64 kernels with 48-bit addresses have been linked since Linux 6.5. */
#define USUAL_TEXT UINT64_C(0xffff800080000000)

#define PAGE 4096

/* How far into ret_to_user the jump to the trampoline may lie. */
#define MAX_RETURN_PATH 256

static bool find_in_symtab(const struct binary *file, const char *name, uint64_t *address)
{
	struct symbol_table table = symbol_table_of(file->elf, SHT_SYMTAB);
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
	Elf_Scn *head = strcmp(name, "_text") == 0 ? section_named(file->elf, ".head.text") : NULL;

	return section_header(head ?: section_named(file->elf, ".text")).sh_addr;
}

/* Where the kernel's _text was as it ran, by its map and kallsyms; or 0. */
static uint64_t running_start(const struct boot *boot, const struct image *kernel)
{
	struct reference_symbol reference = reference_of(kernel);
	uint64_t listed = kallsyms_address(boot->kallsyms, reference.name),
		 text = kallsyms_text(boot->kallsyms);

	if (listed && text)
		return text + ((reference.address ?: listed) - listed);
	return subtract_saturating(reference.address,
				   strcmp(reference.name, "_text") == 0 ? 0 : KERNEL_HEAD_SIZE);
}

/*
 * Without vmlinux the link address is not known, but must not depend on KASLR. So it is the usual
 * one, unless the kernel is 32-bit or runs where some version of Linux is linked.
 */
static uint64_t assumed_start(uint64_t running)
{
	static const uint64_t others[] = { 0xffff800008000000, 0xffff800010000000,
					   0xffff800010080000, 0xffff000010080000,
					   0xffff000008080000, 0xffffffc080000000,
					   0xffffffc008000000, 0xffffffc010000000,
					   0xffffffc010080000 };

	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		if (running == others[i])
			return running;
	return running > UINT32_MAX ? USUAL_TEXT : running;
}

static void place_kernel(const struct boot *boot, struct image *kernel)
{
	struct image_record *record = &kernel->record;
	struct reference_symbol reference = reference_of(kernel);
	uint64_t running =
		kernel->file ? reference.address ?: kallsyms_address(boot->kallsyms, reference.name)
			     : running_start(boot, kernel);
	uint64_t linked =
		kernel->file ? linked_address(kernel, reference.name) : assumed_start(running);

	record->slide = running && linked ? running - linked : 0;
	record->text = kernel->file ? linked_address(kernel, "_text") : linked;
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

	if (image->record.kind != IMAGE_KERNEL)
		return text;
	if (!map->start || !map->size)
		text = (struct range){ .start =
					       map->start ?: running_address(boot, image, "_stext"),
				       .end = UINT64_MAX };
	text.end = running_address(boot, image, "_etext") ?: text.end;
	return text;
}

static bool holds_any_of(const struct binary *kcore, struct range text)
{
	if (kcore && binary_is_arm(kcore))
		vec_each(segment, &kcore->segments)
			if (segment->address < text.end &&
			    add_saturating(segment->address, segment->size) > text.start)
				return true;
	return false;
}

/* By the time of kcore, the kernel may have unloaded the code, and put other code in its place. */
static bool is_still_loaded(struct kallsyms *kallsyms, const struct image *module)
{
	if (!kallsyms)
		return false;

	const struct symbols *symbols = kallsyms_symbols(kallsyms);
	uint64_t start = module->map.start, next = UINT64_MAX;
	const struct range *first = ranges_find(&symbols->ranges, start, &next);

	if (!first || first->start != start)
		first = ranges_find(&symbols->ranges, next, &(uint64_t){ 0 });
	return first && first->start - start < module->map.size &&
	       kallsyms_is_of_module(&symbols->all.items[first->value], module->map.path);
}

static struct binary *find_kcore(const struct boot *boot, const struct finder *finder,
				 const struct image *image, struct range text)
{
	enum image_kind kind = image->record.kind;
	struct binary *kcore;

	for (const struct file_record *file = NULL;
	     (file = embedded_files_next(finder->embedded, FILE_KCORE, image->key, file));) {
		if (holds_any_of(kcore = embedded_files_expand(finder->embedded, file), text))
			return kcore;
		binary_close(kcore);
	}
	if (!boot->kcore || ((kind == IMAGE_GENERATED || (kind == IMAGE_MODULE && boot->live)) &&
			     !is_still_loaded(boot->kallsyms, image)))
		return NULL;
	if (holds_any_of(kcore = binary_open_core(boot->kcore), text))
		return kcore;
	if (kind == IMAGE_KERNEL && !boot->live)
		warn_user("%s: not used: it does not hold the recorded kernel's code", boot->kcore);
	binary_close(kcore);
	return NULL;
}

/* Makes known what the file holds of a range of its addresses. */
static void take_segments(struct image *image, const struct binary *file, struct range addresses,
			  uint64_t slide)
{
	vec_each(segment, &file->segments) {
		uint64_t start = MAX(segment->address, addresses.start);
		uint64_t end = MIN(add_saturating(segment->address, segment->size), addresses.end);

		if (start < end)
			ranges_add(&image->known, start - slide, end - slide,
				   segment->offset + (start - segment->address));
	}
}

static struct symbols *vmlinux_symbols(struct kernel *kernel)
{
	const struct image *image = kernel->image;

	if (image && image->file &&
	    (binary_has_changed(image->file) ||
	     (image->debug_file && binary_has_changed(image->debug_file))))
		return NULL;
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
	Elf_Scn *section = section_named(image->file->elf, ".altinstructions");
	struct site_table alternatives = { section_bytes(section),
					   section_header(section).sh_addr };

	take_segments(image, image->file, (struct range){ .end = UINT64_MAX }, 0);
	if (image->file->machine == EM_AARCH64)
		patch_sites_forget(image, alternatives, jump_labels_of(image));
}

/* The value that MOVN and two MOVKs make, as the kernel's mov_q writes them; or 0. */
static uint64_t constant_at(const uint32_t *code)
{
	uint32_t reg = code[0] & 31;

	if ((code[0] & 0xffe00000) != 0x92c00000 || (code[1] & 0xffe0001f) != (0xf2a00000 | reg) ||
	    (code[2] & 0xffe0001f) != (0xf2800000 | reg))
		return 0;
	return ~(uint64_t)(uint16_t)(code[0] >> 5) << 32 | (code[1] >> 5 & 0xffff) << 16 |
	       (code[2] >> 5 & 0xffff);
}

/*
 * KPTI's entry trampoline runs at a fixed alias, which depends on the configuration. On its way out
 * the kernel loads that address: see tramp_alias in arch/arm64/kernel/entry.S. Older kernels load
 * the trampoline's start, and go on with ADD or ADRP; newer ones load tramp_exit itself.
 */
static uint64_t trampoline_alias(const struct boot *boot, const struct image *kernel,
				 uint64_t start)
{
	uint32_t code[MAX_RETURN_PATH] = { 0 };

	image_read(kernel, running_address(boot, kernel, "ret_to_user") - kernel->record.slide,
		   code, sizeof(code));
	for (size_t i = 0; i + 3 < ARRAY_SIZE(code); i++) {
		uint64_t loaded = constant_at(code + i);

		if (!loaded)
			continue;
		if ((code[i + 3] & 0xff800000) == 0x91000000 ||
		    (code[i + 3] & 0x9f000000) == 0x90000000)
			return loaded;

		uint64_t exit = running_address(boot, kernel, "tramp_exit");

		return exit ? loaded - (exit - start) : 0;
	}
	return 0;
}

static void find_trampoline(const struct boot *boot, struct image *kernel)
{
	uint64_t start = running_address(boot, kernel, "__entry_tramp_text_start"),
		 slide = kernel->record.slide;
	uint64_t end = start ? running_address(boot, kernel, "__entry_tramp_text_end") : 0;

	image_index_code(kernel);

	uint64_t alias = start < end ? trampoline_alias(boot, kernel, start) : 0;

	if (!alias)
		return;
	kernel->trampoline =
		(struct range){ .start = start - slide, .end = end - slide, .value = alias };
	if (kernel->kcore)
		take_segments(kernel, kernel->kcore, (struct range){ .start = start, .end = end },
			      slide);
}

/* kcore is the code that ran, whatever is wrong with the file. */
static void take_kcore(const struct boot *boot, const struct finder *finder, struct image *image,
		       struct range text)
{
	struct image_record *record = &image->record;
	bool is_kernel = record->kind == IMAGE_KERNEL;

	take_segments(image, image->kcore, text, record->slide);
	record->from_kcore = true;
	record->kcore = image->kcore->name;
	if (is_kernel && image->kcore->cut_segments && !boot->live)
		warn_user("%s: cut short, so some of the kernel's code may be missing",
			  image->kcore->name);
	if (image->file)
		return;
	if (is_kernel && finder->options->vmlinux && *record->file)
		warn_user("%s: not used for names: it is not the recorded kernel", record->file);
	record->status = boot->build_id.count ? IMAGE_VERIFIED : IMAGE_UNVERIFIED;
	record->file = "";
}

/* A kallsyms that the user gave must have the text as long as vmlinux has it. */
static void check_given_kallsyms(struct boot *boot, const struct image *kernel)
{
	uint64_t start, end, listed_end = kallsyms_address(boot->kallsyms, "_etext");

	if (!listed_end || !find_linked(kernel, "_stext", &start) ||
	    !find_linked(kernel, "_etext", &end) ||
	    end - start == listed_end - kallsyms_address(boot->kallsyms, "_stext"))
		return;
	boot_refuse_kallsyms(boot->kallsyms);
	boot->kallsyms = NULL;
}

const struct boot *kernel_boot(struct kernel *kernel, const struct finder *finder)
{
	if (!kernel->boot_sought)
		boot_find(&kernel->boot, finder, kernel->image);
	kernel->boot_sought = true;
	return &kernel->boot;
}

void kernel_load(struct kernel *kernel, const struct finder *finder, struct image *image)
{
	struct image_record *record = &image->record;
	bool is_kernel = record->kind == IMAGE_KERNEL;
	struct boot *boot = &kernel->boot;

	if (is_kernel && boot->kallsyms_given)
		check_given_kallsyms(boot, image);
	boot->kallsyms_given = false; /* from here on, images refer to it */
	if (is_kernel)
		place_kernel(boot, image);
	else
		record->slide = image->map.start;
	/* The kallsyms of another boot can still stand in for vmlinux. */
	if (boot->kallsyms && (!boot->other_boot || (is_kernel && !image->file))) {
		image->kallsyms = boot->kallsyms->file;
		record->kallsyms = image->kallsyms->name;
	}

	struct range text = running_text(boot, image);

	if (image->map.kind == MAP_KERNEL)
		image->kcore = find_kcore(boot, finder, image, text);
	if (image->kcore) {
		take_kcore(boot, finder, image, text);
	} else if (image->file) {
		is_kernel ? take_vmlinux(image) : link_module(kernel, image);
	} else if (boot->forbidden_kcore && record->status == IMAGE_MISSING) {
		record->status = IMAGE_FORBIDDEN;
		record->file = boot->forbidden_kcore;
	}
	if (is_kernel && (image->kcore || image->file))
		find_trampoline(boot, image);
}

/* kallsyms gives generated code a module's name too, but it is mapped symbol by symbol. */
static void add_listed_modules(const struct symbols *symbols, struct map_record map,
			       struct names *names, map_vec *maps)
{
	map.path = "";
	vec_each(range, &symbols->ranges) {
		const struct symbol *symbol = &symbols->all.items[range->value];

		if (!symbol->module)
			continue;

		bool generated = strcmp(symbol->module, "bpf") == 0 ||
				 starts_with(symbol->module, "__builtin__");
		autofree char *path =
			generated ? xstrdup(symbol->name) : xasprintf("[%s]", symbol->module);

		if (generated || strcmp(path, map.path) != 0) {
			map.path = names_intern(names, path);
			map.start = generated ? range->start : range->start / PAGE * PAGE;
			vec_push(maps, map);
		}
		vec_last(maps)->size = range->end - map.start;
	}
}

void kernel_add_maps(struct kernel *kernel, struct names *names, map_vec *maps)
{
	const struct image *image = kernel->image;
	struct map_record map = { .pid = NONE,
				  .tid = NONE,
				  .kind = MAP_KERNEL,
				  .path = image->map.path,
				  .start = image->trampoline.value,
				  .size = image->trampoline.end - image->trampoline.start };

	if (map.size)
		vec_push(maps, map);
	if (!reference_of(image).address && kernel->boot.kallsyms)
		add_listed_modules(kallsyms_symbols(kernel->boot.kallsyms), map, names, maps);
}

void kernel_free(struct kernel *kernel)
{
	symbols_free(&kernel->symbols);
	boot_free(&kernel->boot);
}
