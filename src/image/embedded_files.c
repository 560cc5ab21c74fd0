#include "image/embedded_files.h"

#include <errno.h>
#include <zstd.h>

#include "base/file.h"
#include "base/spill.h"
#include "base/table.h"
#include "base/text.h"

#define MAX_FILES 65536
#define MAX_FILE_GIB UINT64_C(8)
#define MAX_TOTAL_GIB UINT64_C(32)
#define NAME_PREFIX "embedded:"

struct embedded_file {
	struct file_record record;
	void *storage;
	VEC(struct spilled) pieces;
	uint64_t received; /* what they expand to */
	int fd;		   /* of a growing file that has been opened, or -1 */
	uint32_t earlier;  /* the file before it with the same path, or 0 */
};

struct embedded_path {
	const char *path;
	uint32_t latest;
	bool mapped;
};

struct embedded_files {
	VEC(struct embedded_file) all;
	struct table paths;
	struct spill spill;
	struct embedded_usage usage;
};

struct embedded_files *embedded_files_new(void)
{
	return xmemdup(&(struct embedded_files){ .paths = STRING_TABLE(struct embedded_path) },
		       sizeof(struct embedded_files));
}

void embedded_files_free(struct embedded_files *files)
{
	if (!files)
		return;
	vec_each(file, &files->all) {
		free(file->storage);
		vec_free(&file->pieces);
		close_descriptor(&file->fd);
	}
	vec_free(&files->all);
	table_free(&files->paths);
	spill_free(&files->spill);
	free(files);
}

struct error *embedded_usage_add(struct embedded_usage *usage, uint64_t file_size)
{
	if (usage->count == MAX_FILES)
		return error_new("more than %d embedded files", MAX_FILES);
	if (file_size > MAX_FILE_GIB << 30)
		return error_new("an embedded file of %" PRIu64 " bytes; the limit is %" PRIu64
				 " GiB",
				 file_size, MAX_FILE_GIB);
	if (usage->size + file_size > MAX_TOTAL_GIB << 30)
		return error_new("more than %" PRIu64 " GiB of embedded files", MAX_TOTAL_GIB);
	usage->count++;
	usage->size += file_size;
	return NULL;
}

/* NULL if there is no such file. */
static struct embedded_file *file_of(const struct embedded_files *files, uint64_t id)
{
	return id - 1 < files->all.count ? &files->all.items[id - 1] : NULL;
}

static struct embedded_file *latest_file(const struct embedded_files *files, const char *path)
{
	const struct embedded_path *entry = table_find(&files->paths, path);

	return entry ? file_of(files, entry->latest) : NULL;
}

static struct error *add_file(struct embedded_files *files, struct record record)
{
	if (record.file.id != files->all.count + 1)
		return error_new("embedded file %u is out of sequence", record.file.id);
	TRY(embedded_usage_add(&files->usage, record.file.size));

	struct embedded_path *path = table_get(&files->paths, record.file.path);
	struct embedded_file file = { .storage = record_keep(&record),
				      .fd = -1,
				      .earlier = path->latest };

	file.record = record.file;
	vec_push(&files->all, file);
	path->latest = record.file.id;
	return NULL;
}

static bool may_grow(const struct embedded_file *file)
{
	return file->record.role == FILE_JITDUMP || file->record.role == FILE_PERF_MAP;
}

static struct error *expand_piece(struct bytes packed, int fd)
{
	size_t size = ZSTD_getFrameContentSize(packed.data, packed.size);
	autofree void *plain = xrealloc(NULL, size, 1);

	if (ZSTD_isError(size = ZSTD_decompress(plain, size, packed.data, packed.size)))
		return error_new("damaged: %s", ZSTD_getErrorName(size));
	return file_write(fd, plain, size) ? NULL
					   : error_system("cannot expand it into a temporary file");
}

static struct error *add_data(struct embedded_files *files, const struct file_data_record *data)
{
	struct embedded_file *file = file_of(files, data->id);
	uint64_t size = ZSTD_getFrameContentSize(data->compressed.data, data->compressed.size);
	struct spilled piece;

	if (!file)
		return error_new("data for embedded file %u, which was not announced", data->id);
	if (size > MIN((may_grow(file) ? MAX_FILE_GIB << 30 : file->record.size) - file->received,
		       MAX_EMBEDDED_PIECE))
		return error_new(
			"the embedded %s is damaged: a piece has no size, or too large a one",
			file->record.path);
	TRY(spill_put(&files->spill, data->compressed, (struct bytes){ 0 }, &piece));
	vec_push(&file->pieces, piece);
	file->received += size;
	return file->fd < 0 ? NULL
			    : error_within(expand_piece(data->compressed, file->fd),
					   "the embedded %s", file->record.path);
}

struct error *embedded_files_add(struct embedded_files *files, const struct record *record)
{
	struct embedded_path *path;

	if (record->type == FRAME_MAP && (path = table_find(&files->paths, record->map.path)))
		path->mapped = true;
	if (record->type == FRAME_FILE)
		return add_file(files, *record);
	return record->type == FRAME_FILE_DATA ? add_data(files, &record->file_data) : NULL;
}

const struct file_record *embedded_files_next(const struct embedded_files *files,
					      enum file_role role, const char *path,
					      const struct file_record *after)
{
	const struct embedded_file *file =
		after ? file_of(files, file_of(files, after->id)->earlier)
		      : latest_file(files, path);

	while (file && (file->record.role != role || file->received < file->record.size))
		file = file_of(files, file->earlier);
	return file ? &file->record : NULL;
}

static struct error *expand(struct spill *spill, const struct embedded_file *file, int *fd)
{
	TRY(file_open_temporary(NULL, fd));
	vec_each(piece, &file->pieces) {
		autofree uint8_t *packed = xrealloc(NULL, piece->size, 1);

		TRY(spill_read(spill, *piece, packed));
		TRY(expand_piece((struct bytes){ packed, piece->size }, *fd));
	}
	return NULL;
}

struct binary *embedded_files_expand(struct embedded_files *files, const struct file_record *record)
{
	errno = ENOENT;
	if (!record)
		return NULL;

	struct embedded_file *file = file_of(files, record->id);
	autofree char *name = xasprintf(NAME_PREFIX "%u", record->id);
	autoclose int fd = -1;
	struct error *error = file->fd < 0 ? expand(&files->spill, file, &fd) : NULL;

	if (!error && may_grow(file)) {
		file->fd = MAX(file->fd, fd);
		fd = -1;
		return binary_open_growing(name, file->fd);
	}
	if (!error)
		return binary_map(name, fd, file->received);
	warn_user("the embedded %s: %s", record->path, error->message);
	error_free(error);
	errno = EIO;
	return NULL;
}

bool name_is_embedded(const char *name)
{
	return starts_with(name, NAME_PREFIX);
}

struct binary *embedded_files_open(struct embedded_files *files, const char *name, bool grows)
{
	uint64_t id;

	if (name_is_embedded(name) && parse_number(name + strlen(NAME_PREFIX), &id))
		return embedded_files_expand(files, file_of(files, id) ? &file_of(files, id)->record
								       : NULL);
	return grows ? binary_open_growing(name, -1) : binary_reopen(name);
}

static struct error *copy_file(struct spill *spill, const struct embedded_file *file,
			       struct embedded_copy *copy, struct output *out)
{
	struct file_record record = file->record;

	record.id = *vec_at(&copy->ids, file->record.id) = ++copy->count;
	RECORD_WRITE(out, FRAME_FILE, file, record);
	vec_each(piece, &file->pieces) {
		autofree uint8_t *packed = xrealloc(NULL, piece->size, 1);

		TRY(spill_read(spill, *piece, packed));
		RECORD_WRITE(out, FRAME_FILE_DATA, file_data,
			     { record.id, { packed, piece->size } });
	}
	return NULL;
}

/* A path's files go in their order, so those that the copy lacks are the latest. */
static struct error *copy_path(struct embedded_files *files, struct embedded_copy *copy,
			       struct output *out, const char *path)
{
	VEC(const struct embedded_file *) lacking = { 0 };
	struct error *error = NULL;

	for (const struct embedded_file *file = latest_file(files, path);
	     file && !*vec_at(&copy->ids, file->record.id); file = file_of(files, file->earlier))
		vec_push(&lacking, file);
	while (!error && lacking.count)
		error = copy_file(&files->spill, lacking.items[--lacking.count], copy, out);
	vec_free(&lacking);
	return error;
}

struct error *embedded_files_copy_common(struct embedded_files *files, struct embedded_copy *copy,
					 struct output *out)
{
	table_each(struct embedded_path, path, &files->paths)
		if (!path->mapped)
			TRY(copy_path(files, copy, out, path->path));
	return NULL;
}

struct error *embedded_files_copy_for(struct embedded_files *files, struct embedded_copy *copy,
				      struct output *out, const struct record *record)
{
	const struct file_data_record *data = &record->file_data;

	if (record->type == FRAME_MAP)
		return copy_path(files, copy, out, record->map.path);
	if (record->type == FRAME_FILE)
		return copy_path(files, copy, out, record->file.path);
	if (record->type == FRAME_FILE_DATA && *vec_at(&copy->ids, data->id))
		RECORD_WRITE(out, FRAME_FILE_DATA, file_data,
			     { copy->ids.items[data->id], data->compressed });
	return NULL;
}
