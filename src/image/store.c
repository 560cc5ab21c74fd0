#include "image/store.h"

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

struct store {
	VEC(struct embedded) files;
	struct table latest;
	int fd;
	struct store_usage usage;
};

struct store *store_new(void)
{
	return xmemdup(&(struct store){ .latest = TABLE(struct latest, digest), .fd = -1 },
		       sizeof(struct store));
}

void store_free(struct store *store)
{
	if (!store)
		return;
	vec_each(file, &store->files)
		free(file->storage);
	vec_free(&store->files);
	table_free(&store->latest);
	close_descriptor(&store->fd);
	free(store);
}

struct error *store_usage_add(struct store_usage *usage, uint64_t file_size)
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

static struct error *add_file(struct store *store, struct record record)
{
	uint64_t position = store->usage.size;

	if (record.file.id != store->files.count + 1)
		return error_new("embedded file %u is out of sequence", record.file.id);
	TRY(store_usage_add(&store->usage, record.file.size));
	if (store->fd < 0)
		TRY(file_open_temporary(NULL, &store->fd));

	uint64_t digest = hash_bytes(record.file.path, strlen(record.file.path));
	struct latest *latest = table_get(&store->latest, &digest);
	struct embedded file = { .storage = record_keep(&record),
				 .position = position,
				 .earlier = latest->id };

	file.record = record.file;
	vec_push(&store->files, file);
	latest->id = record.file.id;
	return NULL;
}

static struct error *add_data(struct store *store, const struct file_data_record *data)
{
	if (!data->id || data->id > store->files.count)
		return error_new("data for embedded file %u, which was not announced", data->id);

	struct embedded *file = &store->files.items[data->id - 1];
	size_t room = MIN(file->record.size - file->received, MAX_EMBEDDED_PIECE);
	autofree void *piece = xrealloc(NULL, room + 1, 1);
	size_t size = ZSTD_decompress(piece, room, data->compressed.data, data->compressed.size);

	if (ZSTD_isError(size))
		return error_new("the embedded %s is damaged: %s", file->record.path,
				 ZSTD_getErrorName(size));
	if (!file_write_at(store->fd, piece, size, file->position + file->received))
		return error_system("cannot keep the embedded %s in a temporary file",
				    file->record.path);
	file->received += size;
	return NULL;
}

struct error *store_add(struct store *store, const struct record *record)
{
	if (record->type == FRAME_FILE)
		return add_file(store, *record);
	return record->type == FRAME_FILE_DATA ? add_data(store, &record->file_data) : NULL;
}

static bool is_whole(const struct embedded *file)
{
	return file->received == file->record.size;
}

uint32_t store_next(const struct store *store, enum file_role role, const char *path,
		    uint32_t after)
{
	uint64_t digest = hash_bytes(path, strlen(path));
	const struct latest *latest = table_find(&store->latest, &digest);
	uint32_t id = after ? store->files.items[after - 1].earlier : latest ? latest->id : 0;

	while (id) {
		const struct embedded *file = &store->files.items[id - 1];

		if (file->record.role == role && strcmp(file->record.path, path) == 0 &&
		    is_whole(file))
			break;
		id = file->earlier;
	}
	return id;
}

const struct file_record *store_file(const struct store *store, uint32_t id)
{
	return &store->files.items[id - 1].record;
}

struct binary *store_open_file(const struct store *store, uint32_t id)
{
	if (!id || id > store->files.count || !is_whole(&store->files.items[id - 1])) {
		errno = ENOENT;
		return NULL;
	}

	const struct embedded *file = &store->files.items[id - 1];
	autofree char *name = xasprintf(EMBEDDED_PREFIX "%u", id);

	return binary_map(name, store->fd, file->position, file->record.size);
}

bool name_is_embedded(const char *name)
{
	return starts_with(name, EMBEDDED_PREFIX);
}

struct binary *store_open(const struct store *store, const char *name)
{
	uint64_t id;

	if (name_is_embedded(name) && parse_number(name + strlen(EMBEDDED_PREFIX), &id))
		return store_open_file(store, (uint32_t)MIN(id, UINT32_MAX));
	return strcmp(name, VDSO_NAME) == 0 ? binary_own_vdso() : binary_open(name);
}
