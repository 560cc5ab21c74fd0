#include "image/kernel/kallsyms.h"

#include <ctype.h>
#include <elf.h>

#include "image/name.h"

#define MAX_KALLSYMS (64 * MIB)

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

/*
 * ADDRESS TYPE NAME, and then for a module a tab and [MODULE]. It writes only over the character
 * after each name, which kallsyms_address() allows for.
 */
static void add_line(struct symbols *symbols, char *line)
{
	uint64_t address = strtoull(line, &line, 16);
	const char *type = line + strspn(line, " \t");

	if (!address || !*type)
		return;
	line = (char *)type + 1 + strspn(type + 1, " \t");

	const char *name = strsep(&line, " \t\r");
	char *module = line && (line = strchr(line, '[')) ? line + 1 : NULL;

	if (*name && is_of_code(*type, name))
		vec_push(&symbols->all,
			 (struct symbol){ .address = address,
					  .name = name,
					  .module = module ? strsep(&module, "]") : NULL,
					  .binding = binding_of(*type, name) });
}

struct kallsyms *kallsyms_read(struct binary *file)
{
	if (!file)
		return NULL;

	struct kallsyms *kallsyms = xcalloc(1, sizeof(*kallsyms));

	kallsyms->file = file;
	kallsyms->text = binary_text(file, MAX_KALLSYMS);
	kallsyms->size = strlen(kallsyms->text);
	return kallsyms;
}

void kallsyms_free(struct kallsyms *kallsyms)
{
	if (!kallsyms)
		return;
	symbols_free(&kallsyms->symbols);
	binary_close(kallsyms->file);
	free(kallsyms->text);
	free(kallsyms);
}

bool kallsyms_has_addresses(const struct kallsyms *kallsyms)
{
	for (const char *line = kallsyms->text; line; line = strchr(line + 1, '\n')) {
		char *type;

		if (strtoull(line, &type, 16) && isblank((unsigned char)*type))
			return true;
		if (!*line)
			break;
	}
	return false;
}

uint64_t kallsyms_address(const struct kallsyms *kallsyms, const char *name)
{
	autofree char *wanted = xasprintf(" %s", name);
	size_t length = strlen(wanted);

	if (!kallsyms)
		return 0;

	const char *text = kallsyms->text, *end = text + kallsyms->size;

	for (const char *at = text; (at = memmem(at, (size_t)(end - at), wanted, length));
	     at += length) {
		const char *after = at + length, *address = at - MIN(at - text, 2);

		if (!strchr(" \t\r\n", *after) ||
		    (after < end && after[1 + strspn(after + 1, " \t")] == '['))
			continue;
		while (address > text && isxdigit((unsigned char)address[-1]))
			address--;
		return strtoull(address, NULL, 16);
	}
	return 0;
}

uint64_t kallsyms_text(const struct kallsyms *kallsyms)
{
	return kallsyms_address(kallsyms, "_text")
		       ?: subtract_saturating(kallsyms_address(kallsyms, "_stext"),
					      KERNEL_HEAD_SIZE);
}

struct symbols *kallsyms_symbols(struct kallsyms *kallsyms)
{
	if (!kallsyms->parsed) {
		for (char *rest = kallsyms->text, *line; (line = strsep(&rest, "\n"));)
			add_line(&kallsyms->symbols, line);
		symbols_index(&kallsyms->symbols);
	}
	kallsyms->parsed = true;
	return &kallsyms->symbols;
}

/* Generated code, such as a BPF program, is mapped under the name of its one symbol. */
bool kallsyms_is_of_module(const struct symbol *symbol, const char *path)
{
	return symbol->module &&
	       (strcmp(symbol->name, path) == 0 || path_is_of_module(path, symbol->module));
}
