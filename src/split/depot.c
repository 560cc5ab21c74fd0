#include "split/depot.h"

#include "base/file.h"

struct extent {
	uint64_t offset;
	size_t size;
};

struct kept_file {
	struct record record;
	void *storage;
	VEC(struct extent) data;
	uint32_t next; /* the ID of the next file with the same path, or 0 */
};

struct path {
	uint64_t digest;
	uint32_t first, last; /* IDs of files */
	bool mapped;
};

void depot_init(struct depot *depot)
{
	*depot = (struct depot){ .paths = TABLE(struct path, digest), .fd = -1 };
}

void depot_free(struct depot *depot)
{
	vec_each(file, &depot->files) {
		free(file->storage);
		vec_free(&file->data);
	}
	vec_free(&depot->files);
	table_free(&depot->paths);
	close_descriptor(&depot->fd);
}

static uint64_t digest_of(const char *path)
{
	return hash_bytes(path, strlen(path));
}

static struct path *find_path(const struct depot *depot, const char *path)
{
	return table_find(&depot->paths, &(uint64_t){ digest_of(path) });
}

static struct error *add_file(struct depot *depot, const struct record *record)
{
	struct kept_file file = { .record = *record };
	uint32_t id = record->file.id;

	if (id != depot->files.count + 1)
		return error_new("embedded file %u is out of sequence", id);
	TRY(embedded_usage_add(&depot->usage, record->file.size));
	if (depot->fd < 0)
		TRY(file_open_temporary(NULL, &depot->fd));
	file.storage = record_keep(&file.record);
	vec_push(&depot->files, file);

	struct path *path = table_get(&depot->paths, &(uint64_t){ digest_of(record->file.path) });

	*(path->last ? &depot->files.items[path->last - 1].next : &path->first) = id;
	path->last = id;
	return NULL;
}

static struct error *add_data(struct depot *depot, const struct file_data_record *data)
{
	if (!data->id || data->id > depot->files.count)
		return error_new("data for embedded file %u, which was not announced", data->id);
	if (!file_write_at(depot->fd, data->compressed.data, data->compressed.size, depot->size))
		return error_system("cannot keep the embedded files in a temporary file");
	vec_push(&depot->files.items[data->id - 1].data,
		 (struct extent){ depot->size, data->compressed.size });
	depot->size += data->compressed.size;
	return NULL;
}

struct error *depot_add(struct depot *depot, const struct record *record)
{
	struct path *path;

	if (record->type == FRAME_MAP && (path = find_path(depot, record->map.path)))
		path->mapped = true;
	if (record->type == FRAME_FILE)
		return add_file(depot, record);
	return record->type == FRAME_FILE_DATA ? add_data(depot, &record->file_data) : NULL;
}

static struct error *lend_file(const struct depot *depot, struct loan *loan, struct output *out,
			       uint32_t id)
{
	const struct kept_file *file = &depot->files.items[id - 1];
	struct record record = file->record;

	if (*vec_at(&loan->ids, id))
		return NULL;
	record.file.id = loan->ids.items[id] = ++loan->count;
	record_write(out, &record);
	vec_each(extent, &file->data) {
		autofree uint8_t *data = xrealloc(NULL, extent->size + 1, 1);

		if (!file_read_at(depot->fd, data, extent->size, extent->offset))
			return error_system("cannot read back the embedded %s", record.file.path);
		RECORD_WRITE(out, FRAME_FILE_DATA, file_data,
			     { record.file.id, { data, extent->size } });
	}
	return NULL;
}

static struct error *lend_path(const struct depot *depot, struct loan *loan, struct output *out,
			       const struct path *path)
{
	for (uint32_t id = path ? path->first : 0; id; id = depot->files.items[id - 1].next)
		TRY(lend_file(depot, loan, out, id));
	return NULL;
}

struct error *depot_lend_common(const struct depot *depot, struct loan *loan, struct output *out)
{
	table_each(struct path, path, &depot->paths)
		if (!path->mapped)
			TRY(lend_path(depot, loan, out, path));
	return NULL;
}

struct error *depot_lend(const struct depot *depot, struct loan *loan, struct output *out,
			 const struct record *record)
{
	const struct file_data_record *data = &record->file_data;

	if (record->type == FRAME_MAP)
		return lend_path(depot, loan, out, find_path(depot, record->map.path));
	if (record->type == FRAME_FILE)
		return lend_path(depot, loan, out, find_path(depot, record->file.path));
	if (record->type == FRAME_FILE_DATA && *vec_at(&loan->ids, data->id))
		RECORD_WRITE(out, FRAME_FILE_DATA, file_data,
			     { loan->ids.items[data->id], data->compressed });
	return NULL;
}
