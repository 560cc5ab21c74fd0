#include "image/source_files.h"

#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "base/vec.h"

#define MAX_FILE_SIZE (16 * MIB)
#define MAX_HELD (32 * MIB)
#define TAB_WIDTH 8

struct source_file {
	const char *path;
	char *text;
	VEC(uint32_t) starts; /* of its lines */
	bool tried;
};

static void load(struct source_files *sources, struct source_file *file)
{
	autoclose int fd = file_open_regular(file->path);
	struct stat status;

	file->tried = true;
	if (fd < 0 || fstat(fd, &status) || (uint64_t)status.st_size > MAX_FILE_SIZE)
		return;

	uint32_t size = (uint32_t)status.st_size;

	file->text = xcalloc(size + 1, 1);
	if (!file_read_at(fd, file->text, size, 0))
		size = 0;
	for (uint32_t at = 0; at < size; at++)
		if (!at || file->text[at - 1] == '\n')
			vec_push(&file->starts, at);
	sources->bytes += (size_t)status.st_size + file->starts.count * sizeof(uint32_t);
}

char *source_files_line(struct source_files *sources, const char *path, uint32_t number)
{
	if (sources->bytes > MAX_HELD)
		source_files_free(sources);
	if (!sources->files.entry_size)
		sources->files = STRING_TABLE(struct source_file);

	struct source_file *file = table_get(&sources->files, path);

	if (!file->tried)
		load(sources, file);
	if (!number || number > file->starts.count)
		return NULL;

	VEC(char) line = { 0 };

	for (const char *at = file->text + file->starts.items[number - 1]; !strchr("\r\n", *at);
	     at++)
		do
			vec_push(&line, *at == '\t' ? (char)' ' : *at);
		while (*at == '\t' && line.count % TAB_WIDTH);
	vec_push(&line, '\0');

	autofree char *expanded = line.items;

	return text_printable(expanded);
}

void source_files_free(struct source_files *sources)
{
	table_each(struct source_file, file, &sources->files) {
		free(file->text);
		vec_free(&file->starts);
	}
	table_free(&sources->files);
	sources->bytes = 0;
}
