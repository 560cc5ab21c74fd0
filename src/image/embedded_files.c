#include "image/embedded_files.h"

#include <errno.h>
#include <unistd.h>
#include <zstd.h>

#include "base/file.h"
#include "base/table.h"
#include "base/text.h"

#define EMBEDDED_PREFIX "embedded:"

/* Each file is mapped by itself, so it starts on a page, of any size that Linux has. */
#define FILE_ALIGNMENT (64 * KIB)

struct embedded {
	struct file_record record;
	void *storage;
	uint64_t position, received;
	uint32_t earlier; /* the last file before it whose path has the same digest */
};

struct latest {
	uint64_t digest;
	uint32_t id;
};

struct embedded_files {
	VEC(struct embedded) files;
	struct table latest;
	int fd;
	struct embedded_usage usage;
};

struct embedded_files *embedded_files_new(void)
{
	return xmemdup(&(struct embedded_files){ .latest = TABLE(struct latest, digest), .fd = -1 },
		       sizeof(struct embedded_files));
}

void embedded_files_free(struct embedded_files *embedded)
{
	if (!embedded)
		return;
	vec_each(file, &embedded->files)
		free(file->storage);
	vec_free(&embedded->files);
	table_free(&embedded->latest);
	close_descriptor(&embedded->fd);
	free(embedded);
}

struct error *embedded_usage_add(struct embedded_usage *usage, uint64_t file_size)
{
	if (usage->count == MAX_EMBEDDED_FILES)
		return error_new("more than %d embedded files", MAX_EMBEDDED_FILES);
	if (file_size > MAX_EMBEDDED_FILE_SIZE)
		return error_new("an embedded file of %" PRIu64 " bytes; the limit is %" PRIu64
				 " GiB",
				 file_size, MAX_EMBEDDED_FILE_SIZE >> 30);
	if (usage->size + file_size > MAX_EMBEDDED_TOTAL)
		return error_new("more than %" PRIu64 " GiB of embedded files",
				 MAX_EMBEDDED_TOTAL >> 30);
	usage->count++;
	usage->size += file_size + -file_size % FILE_ALIGNMENT;
	return NULL;
}

static struct error *add_file(struct embedded_files *embedded, struct record record)
{
	uint64_t position = embedded->usage.size;

	if (record.file.id != embedded->files.count + 1)
		return error_new("embedded file %u is out of sequence", record.file.id);
	TRY(embedded_usage_add(&embedded->usage, record.file.size));
	if (embedded->fd < 0)
		TRY(file_open_temporary(NULL, &embedded->fd));

	uint64_t digest = hash_bytes(record.file.path, strlen(record.file.path));
	struct latest *latest = table_get(&embedded->latest, &digest);
	struct embedded file = { .storage = record_keep(&record),
				 .position = position,
				 .earlier = latest->id };

	file.record = record.file;
	vec_push(&embedded->files, file);
	latest->id = record.file.id;
	return NULL;
}

static struct error *add_data(struct embedded_files *embedded, const struct file_data_record *data)
{
	if (!data->id || data->id > embedded->files.count)
		return error_new("data for embedded file %u, which was not announced", data->id);

	struct embedded *file = &embedded->files.items[data->id - 1];
	size_t room = MIN(file->record.size - file->received, MAX_EMBEDDED_PIECE);
	autofree void *piece = xrealloc(NULL, room + 1, 1);
	size_t size = ZSTD_decompress(piece, room, data->compressed.data, data->compressed.size);

	if (ZSTD_isError(size))
		return error_new("the embedded %s is damaged: %s", file->record.path,
				 ZSTD_getErrorName(size));
	if (!file_write_at(embedded->fd, piece, size, file->position + file->received))
		return error_system("cannot keep the embedded %s in a temporary file",
				    file->record.path);
	file->received += size;
	return NULL;
}

struct error *embedded_files_add(struct embedded_files *embedded, const struct record *record)
{
	if (record->type == FRAME_FILE)
		return add_file(embedded, *record);
	return record->type == FRAME_FILE_DATA ? add_data(embedded, &record->file_data) : NULL;
}

static bool is_whole(const struct embedded *file)
{
	return file->received == file->record.size;
}

uint32_t embedded_files_next(const struct embedded_files *embedded, enum file_role role,
			     const char *path, uint32_t after)
{
	uint64_t digest = hash_bytes(path, strlen(path));
	const struct latest *latest = table_find(&embedded->latest, &digest);
	uint32_t id = after ? embedded->files.items[after - 1].earlier : latest ? latest->id : 0;

	while (id) {
		const struct embedded *file = &embedded->files.items[id - 1];

		if (file->record.role == role && strcmp(file->record.path, path) == 0 &&
		    is_whole(file))
			break;
		id = file->earlier;
	}
	return id;
}

const struct file_record *embedded_files_record(const struct embedded_files *embedded, uint32_t id)
{
	return &embedded->files.items[id - 1].record;
}

struct binary *embedded_files_open_file(const struct embedded_files *embedded, uint32_t id)
{
	if (!id || id > embedded->files.count || !is_whole(&embedded->files.items[id - 1])) {
		errno = ENOENT;
		return NULL;
	}

	const struct embedded *file = &embedded->files.items[id - 1];
	autofree char *name = xasprintf(EMBEDDED_PREFIX "%u", id);

	return binary_map(name, embedded->fd, file->position, file->record.size);
}

bool name_is_embedded(const char *name)
{
	return starts_with(name, EMBEDDED_PREFIX);
}

struct binary *embedded_files_open(const struct embedded_files *embedded, const char *name)
{
	uint64_t id;

	if (name_is_embedded(name) && parse_number(name + strlen(EMBEDDED_PREFIX), &id))
		return embedded_files_open_file(embedded, (uint32_t)MIN(id, UINT32_MAX));
	return strcmp(name, VDSO_NAME) == 0 ? binary_own_vdso() : binary_open(name);
}
