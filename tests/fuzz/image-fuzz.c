/*
 * What we read beyond libelf: symbols, the PLT, unwind tables, line programs, a module's
 * relocations, kallsyms, jitdumps and perf maps.
 */
#include <elf.h>

#include "image/elf/line_program.h"
#include "image/elf/unwind.h"
#include "image/find/finder.h"
#include "image/jit/jitdump.h"
#include "image/jit/perf_map.h"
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
	vec_each(symbol, &functions.all)
		symbols_parent(&functions, symbol);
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

static void read_tables(struct binary *file)
{
	range_vec functions = { 0 };
	line_state_vec rows = { 0 };

	unwind_add_functions(&functions, file);
	line_program_run(section_bytes(section_named(file->elf, ".debug_line")), 0, &rows);
	if (rows.count && !vec_last(&rows)->ends_sequence)
		abort();
	vec_free(&functions);
	vec_free(&rows);
}

static void read_jit_files(const struct binary *file)
{
	struct jitdump dump = { .file = file };
	struct symbols names = { 0 };
	source_line_vec lines = { 0 };

	for (struct jit_event event; jitdump_next(&dump, &event);) {
		if (event.offset + event.size > file->bytes.size ||
		    !jitdump_function_at(&dump, event.offset))
			abort();
		jitdump_lines_at(&dump, event.offset, &lines, &(uint64_t){ UINT64_MAX });
	}
	perf_map_read(&names, file);
	symbols_free(&names);
	vec_free(&lines);
	jitdump_free(&dump);
}

/*
 * The input is each kind of text, and a jitdump, up to the first ELF magic, and a binary from there
 * on.
 */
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

	kallsyms_has_addresses(module.kallsyms);
	kallsyms_symbols(module.kallsyms);
	kallsyms_address(module.kallsyms, "_etext");
	read_jit_files(module.kallsyms->file);
	if (binary_is_arm(file) && binary_has_code(file)) {
		name_code(file);
		read_tables(file);
		link_code(&module);
		supplement_link_of(file);
	}
	kallsyms_free(module.kallsyms);
	binary_close(file);
	return 0;
}
