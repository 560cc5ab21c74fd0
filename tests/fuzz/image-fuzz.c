/* What we read of a binary beyond libelf: symbols, the PLT, a module's relocations, and kallsyms.
 */
#include <elf.h>

#include "image/find/finder.h"
#include "image/kernel/module.h"

static void name_code(const struct binary *file)
{
	struct symbols functions = { 0 }, plt = { 0 };

	symbols_add_elf(&functions, file, SHT_SYMTAB, NULL);
	symbols_add_elf(&functions, file, SHT_DYNSYM, NULL);
	symbols_index(&functions);
	symbols_add_plt(&plt, file, &functions);
	symbols_index(&plt);
	vec_each(range, &functions.ranges)
		if (!ranges_find(&functions.ranges, range->end - 1, &(uint64_t){ 0 }))
			abort();
	symbols_free(&plt);
	symbols_free(&functions);
}

static void link_code(struct module *module)
{
	range_vec known = { 0 };

	module_place(module);

	struct binary *code = module_link(module, &known);

	vec_each(range, &known)
		if (range->value + (range->end - range->start) > code->bytes.size)
			abort();
	module_link_table(module, "__jump_table");
	module_link_dwarf(module, module->address);
	vec_free(&known);
	vec_free(&module->sections);
	binary_close(code);
}

/* The input is a kallsyms up to the first ELF magic, and a binary from there on. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const uint8_t *elf = memmem(data, size, ELFMAG, SELFMAG) ?: data + size;
	size_t text_size = (size_t)(elf - data);
	struct binary *file = binary_copy("file", (struct bytes){ elf, size - text_size });
	struct module module = {
		.file = file,
		.path = "/my-mod.ko",
		.address = 0x10000,
		.kallsyms =
			kallsyms_read(binary_copy("kallsyms", (struct bytes){ data, text_size })),
	};

	if (binary_is_arm(file) && binary_has_code(file)) {
		name_code(file);
		link_code(&module);
		supplement_link_of(file);
	}
	kallsyms_free(module.kallsyms);
	binary_close(file);
	return 0;
}
