#include "demux/dump/ini.h"

#include <ctype.h>
#include <ini.h>
#include <stdio.h>

#include "base/text.h"

#define MAX_LINE 4096
#define MAX_LINES 65536

struct ini_loading {
	struct ini *ini;
	FILE *file;
	size_t line;
	bool new_section, too_long;
};

/* inih does not tell where a section begins, and snapshots have many that are all called [dump]. */
static char *read_line(char *line, int size, void *self)
{
	struct ini_loading *loading = self;

	if (!fgets(line, size, loading->file))
		return NULL;
	loading->too_long = ++loading->line > MAX_LINES || strlen(line) + 1 == (size_t)size;
	loading->new_section |= line[strspn(line, " \t")] == '[';
	return loading->too_long ? NULL : line;
}

/* Without the blanks around it, or quotes. */
static char *trimmed(const char *text, size_t length)
{
	for (; length && isspace((unsigned char)*text); length--)
		text++;
	while (length && isspace((unsigned char)text[length - 1]))
		length--;
	if (length >= 2 && *text == '"' && memchr(text + 1, '"', length - 1) == text + length - 1)
		return must_have(strndup(text + 1, length - 2));
	return must_have(strndup(text, length));
}

static int take_entry(void *self, const char *section, const char *key, const char *value)
{
	struct ini_loading *loading = self;
	struct ini *ini = loading->ini;
	size_t key_length = strlen(key);

	if (loading->new_section || !ini->sections.count)
		vec_push(&ini->sections,
			 (struct ini_section){ .name = trimmed(section, strlen(section)) });
	loading->new_section = false;

	/* A register has attributes, and inih splits TRCCONFIGR(id:0x4)=1 at the colon. */
	if (strcasecmp(vec_last(&ini->sections)->name, "regs") == 0) {
		const char *equals = strchr(value, '=');

		key_length = strcspn(key, "(");
		if (key[key_length] && !strchr(key, ')') && equals)
			value = equals + 1;
	}

	struct ini_entry entry = { trimmed(key, key_length), trimmed(value, strlen(value)),
				   loading->line };

	vec_push(&vec_last(&ini->sections)->entries, entry);
	return true;
}

struct error *ini_load(struct ini *ini, int fd, const char *name)
{
	struct ini_loading loading = { .ini = ini, .file = must_have(fdopen(fd, "r")) };

	*ini = (struct ini){ .name = xstrdup(name) };
	ini_allow_multiline = false;
	ini_max_line = MAX_LINE;
	ini_inline_comment_prefixes = ";#";

	int bad_line = ini_parse_stream(read_line, &loading, take_entry, &loading);
	struct error *error = ferror(loading.file) ? error_system("cannot read %s", name) : NULL;

	fclose(loading.file);
	if (!error && loading.too_long)
		return error_new("%s:%zu: the limit is %d lines of %d bytes", name, loading.line,
				 MAX_LINES, MAX_LINE);
	if (!error && bad_line)
		return error_new("%s:%d: expected [section] or key=value, in ASCII or UTF-8", name,
				 bad_line);
	if (!error && !ini->sections.count)
		return error_new("%s has no key=value line; lines must end as on Unix or Windows",
				 name);
	return error;
}

void ini_unload(struct ini *ini)
{
	vec_each(section, &ini->sections) {
		vec_each(entry, &section->entries) {
			free(entry->key);
			free(entry->value);
		}
		vec_free(&section->entries);
		free(section->name);
	}
	vec_free(&ini->sections);
	free(ini->name);
}

const struct ini_section *ini_section(const struct ini *ini, const char *name)
{
	static const struct ini_section empty = { .name = "" };

	vec_each(section, &ini->sections)
		if (strcasecmp(section->name, name) == 0)
			return section;
	return &empty;
}

static const struct ini_entry *find_entry(const struct ini_section *section, const char *key)
{
	vec_each(entry, &section->entries)
		if (*entry->value && strcasecmp(entry->key, key) == 0)
			return entry;
	return NULL;
}

const char *ini_value(const struct ini_section *section, const char *key)
{
	const struct ini_entry *entry = find_entry(section, key);

	return entry ? entry->value : NULL;
}

struct error *ini_number(const struct ini *ini, const struct ini_section *section, const char *key,
			 uint64_t *value)
{
	const struct ini_entry *entry = find_entry(section, key);

	if (entry && !parse_number(entry->value, value))
		return error_new("%s:%zu: %s is '%s', which is not a number", ini->name,
				 entry->line, entry->key, entry->value);
	return NULL;
}

char *ini_next_item(const char **list)
{
	const char *item = *list + strspn(*list, ", \t");
	size_t length = strcspn(item, ",");

	*list = item + length;
	return length ? trimmed(item, length) : NULL;
}
