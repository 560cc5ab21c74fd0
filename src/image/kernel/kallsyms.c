#include "image/kernel/kallsyms.h"

#include <elf.h>

#include "image/name.h"

/* The bounds of the text have the type of whichever section the linker counted them to. */
static bool is_of_code(char type, const char *name)
{
	if (strcmp(name, "_text") == 0 || strcmp(name, "_etext") == 0)
		return true;
	return strchr("TtWw", type) && *name != '$' && !starts_with(name, ".L");
}

/* Such as __sched_text_start, which shares its address with a function. */
static bool marks_a_section(const char *name)
{
	const char *last = strrchr(name, '_') ?: "";

	return strcmp(name, "_stext") == 0 || strcmp(name, "_sinittext") == 0 ||
	       (starts_with(name, "__") && strstr(name, "text_") &&
		(strcmp(last, "_start") == 0 || strcmp(last, "_end") == 0));
}

static uint8_t binding_of(char type, const char *name)
{
	if (marks_a_section(name))
		return STB_WEAK;
	return type == 'T' ? STB_GLOBAL : type == 't' ? STB_LOCAL : STB_WEAK;
}

/* ADDRESS TYPE NAME, and then for a module a tab and [MODULE]. */
static void add_line(struct symbols *symbols, char *line)
{
	char *rest;
	uint64_t address = strtoull(line, &line, 16);
	const char *type = strtok_r(line, " \t", &rest), *name = strtok_r(NULL, " \t\r", &rest);

	if (!address || !type || !name || !is_of_code(*type, name))
		return;
	vec_push(&symbols->all, (struct symbol){ .address = address,
						 .name = name,
						 .module = strtok_r(NULL, " \t[]\r", &rest),
						 .binding = binding_of(*type, name) });
}

/* A copy that was saved on Windows may have a byte-order mark, or be UTF-16. */
static char *ascii_of(struct bytes bytes)
{
	char *text = xcalloc(bytes.size + 1, 1), *end = text;

	for (size_t i = 0; i < bytes.size; i++)
		if (bytes.data[i] && bytes.data[i] < 0x80)
			*end++ = (char)bytes.data[i];
	return text;
}

struct kallsyms *kallsyms_read(struct binary *file)
{
	if (!file)
		return NULL;

	struct kallsyms *kallsyms = xcalloc(1, sizeof(*kallsyms));
	char *text = ascii_of(file->bytes);

	kallsyms->file = file;
	vec_push(&kallsyms->symbols.strings, text);
	for (char *line; (line = strsep(&text, "\n"));)
		add_line(&kallsyms->symbols, line);
	symbols_index(&kallsyms->symbols);
	return kallsyms;
}

void kallsyms_free(struct kallsyms *kallsyms)
{
	if (!kallsyms)
		return;
	symbols_free(&kallsyms->symbols);
	binary_close(kallsyms->file);
	free(kallsyms);
}

uint64_t kallsyms_address(const struct kallsyms *kallsyms, const char *name)
{
	vec_each(symbol, &kallsyms->symbols.all)
		if (!symbol->module && strcmp(symbol->name, name) == 0)
			return symbol->address;
	return 0;
}

/* Generated code, such as a BPF program, is mapped under its own name and not its "module's". */
bool kallsyms_is_of_module(const struct symbol *symbol, const char *path)
{
	return symbol->module && (!strpbrk(path, "[/") || path_is_of_module(path, symbol->module));
}
