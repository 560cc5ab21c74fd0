/* What we read of a binary beyond libelf: symbols, the PLT, a module's relocations, and kallsyms.
 */
#include <elf.h>

#include "image/elf/plt.h"
#include "image/find/supplement.h"
#include "image/kernel/module.h"

static void name_code(const struct binary *file)
{
	struct symbols functions = { 0 }, plt = { 0 };

	symbols_add_elf(&functions, file, SHT_SYMTAB, NULL);
	symbols_add_elf(&functions, file, SHT_DYNSYM, NULL);
	symbols_index(&functions);
	plt_add_symbols(&plt, file, &functions);
	symbols_index(&plt);
	vec_each(range, &functions.ranges)
		if (!ranges_find(&functions.ranges, range->end - 1, &(uint64_t){ 0 }))
			abort();
	symbols_free(&plt);
	symbols_free(&functions);
}

static void link_code(const struct module *module)
{
	struct symbols vmlinux = { 0 };
	byte_vec code = { 0 };
	range_vec known = { 0 };

	module_link(module, &vmlinux, 0, &code, &known);
	vec_each(range, &known)
		if (range->value + (range->end - range->start) > code.count)
			abort();
	vec_free(&code);
	code = module_link_table(module, "__jump_table");
	module_link_dwarf(module, module->address);
	vec_free(&known);
	vec_free(&code);
	symbols_free(&vmlinux);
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
