#include "pack/packer.h"

#include <zstd.h>

#include "image/embedded_files.h"
#include "image/find/diagnosis.h"

#define PIECE_SIZE (2 * MIB)
#define MAX_COMPLAINTS 20

_Static_assert(PIECE_SIZE <= MAX_EMBEDDED_PIECE, "readers take every piece");

/* How much of a file has been written. */
struct packed_file {
	const struct binary *binary;
	uint32_t id;
	uint64_t written;
};

struct packer {
	struct output *out;
	struct image_cache *image_cache;
	ZSTD_CCtx *zstd;
	byte_vec buffer;
	bool user_only;

	struct embedded_usage usage;
	VEC(uint32_t) new_ids; /* of the files that the input embeds already, by their old IDs */
	struct names packed;   /* a key for each file that was added */
	VEC(struct packed_file) growing;
	VEC(const struct image *) lacking;
};

struct error *packer_new(struct packer **packer, struct output *out,
			 const struct finding_options *options)
{
	struct image_cache *image_cache;

	*packer = NULL;
	TRY(image_cache_new(&image_cache, options));
	*packer = xcalloc(1, sizeof(**packer));
	**packer = (struct packer){ .out = out,
				    .image_cache = image_cache,
				    .zstd = must_have(ZSTD_createCCtx()) };
	ZSTD_CCtx_setParameter((*packer)->zstd, ZSTD_c_checksumFlag, true);
	return NULL;
}

static struct error *announce(struct packer *packer, struct file_record file)
{
	TRY(error_within(embedded_usage_add(&packer->usage, file.size), "%s", file.path));
	file.id = packer->usage.count;
	RECORD_WRITE(packer->out, FRAME_FILE, file, file);
	return NULL;
}

/* Writes what the file has beyond that. */
static struct error *write_data(struct packer *packer, struct packed_file *file)
{
	const size_t room = ZSTD_compressBound(PIECE_SIZE);
	uint8_t *plain = vec_reserve(&packer->buffer, PIECE_SIZE + room),
		*piece = plain + PIECE_SIZE;

	for (size_t got; !packer->out->error &&
			 (got = binary_read(file->binary, file->written, plain, PIECE_SIZE));
	     file->written += got) {
		size_t size = ZSTD_compress2(packer->zstd, piece, room, plain, got);

		if (ZSTD_isError(size))
			return error_new("cannot compress: %s", ZSTD_getErrorName(size));
		RECORD_WRITE(packer->out, FRAME_FILE_DATA, file_data,
			     { file->id, { piece, size } });
	}
	return NULL;
}

static struct error *pack_file(struct packer *packer, const struct binary *binary,
			       struct file_record record)
{
	record.size = binary->bytes.size;
	record.restricted = binary->restricted;
	TRY(announce(packer, record));

	struct packed_file packed = { .binary = binary, .id = packer->usage.count };

	TRY(write_data(packer, &packed));
	if (binary->grows)
		vec_push(&packer->growing, packed);
	else if (packed.written < binary->bytes.size && !packer->out->error)
		warn_user("not packed: %s changed while it was being read", binary->name);
	return NULL;
}

/* Several images can share a file. Each has its own part of kcore. */
static bool is_new(struct packer *packer, const struct image_file *file)
{
	const struct binary *binary = file->binary;
	const struct file_record *record = &file->record;
	size_t before = packer->packed.table.count;
	autofree char *key =
		xasprintf("%d %" PRIx64 " %" PRIx64 " %" PRIx64 " %zu %s%s", record->role,
			  record->inode, record->generation, binary->first_address,
			  strlen(record->path), record->path, binary->name);

	names_intern(&packer->packed, key);
	return packer->packed.table.count > before && !name_is_embedded(binary->name);
}

/*
 * The vdso and what the kernel loads are always mapped and seldom run, so their absence is no news.
 */
static bool is_lacking(const struct image_record *image)
{
	bool optional = image->kind == IMAGE_MODULE || image->kind == IMAGE_GENERATED ||
			strcmp(image->path, VDSO_NAME) == 0;

	return image->kind != IMAGE_ANONYMOUS && !image_status_is_usable(image->status) &&
	       !(optional && (image->status == IMAGE_MISSING || image->status == IMAGE_FORBIDDEN));
}

static struct error *pack_map(struct packer *packer, const struct map_record *map)
{
	if (packer->user_only && (map->kind == MAP_KERNEL || map->kind == MAP_GUEST))
		return NULL;

	struct image *image = image_cache_image(packer->image_cache, map);
	struct image_file files[MAX_IMAGE_FILES];

	if (image->record.id)
		return NULL;
	image->record.id = 1; /* no IMAGE record is written, so this marks it as packed */
	image_cache_open(packer->image_cache, image);
	if (is_lacking(&image->record))
		vec_push(&packer->lacking, image);
	for (size_t count = image_cache_files(packer->image_cache, image, files), i = 0; i < count;
	     i++)
		if (is_new(packer, &files[i]))
			TRY(pack_file(packer, files[i].binary, files[i].record));
	return NULL;
}

/*
 * What the options supply becomes part of the stream, so that cs-decode needs none of them. So does
 * what a running JIT compiler has added to its files.
 */
static struct error *before_trace(struct packer *packer)
{
	for (struct map_record map; image_cache_next_map(packer->image_cache, 0, &map);) {
		TRY(pack_map(packer, &map));
		if (map.kind == MAP_DUMP)
			RECORD_WRITE(packer->out, FRAME_MAP, map, map);
	}
	vec_each(file, &packer->growing)
		TRY(write_data(packer, file));
	return NULL;
}

struct error *packer_take(struct packer *packer, const struct frame *frame,
			  const struct record *record)
{
	TRY(image_cache_add(packer->image_cache, record));
	switch (record->type) {
	case FRAME_FILE:
		TRY(announce(packer, record->file));
		*vec_at(&packer->new_ids, record->file.id) = packer->usage.count;
		return NULL;
	case FRAME_FILE_DATA:
		RECORD_WRITE(packer->out, FRAME_FILE_DATA, file_data,
			     { packer->new_ids.items[record->file_data.id],
			       record->file_data.compressed });
		return NULL;
	case FRAME_RECORDING:
		packer->user_only = record->recording.user_only;
		break;
	case FRAME_MAP:
		TRY(pack_map(packer, &record->map));
		break;
	case FRAME_TRACE:
		TRY(before_trace(packer));
		break;
	default:
		break;
	}
	frame_copy(packer->out, frame);
	return NULL;
}

void packer_finish(struct packer *packer)
{
	if (!packer)
		return;
	for (size_t i = 0; i < MIN(packer->lacking.count, MAX_COMPLAINTS); i++) {
		autofree char *diagnosis = image_diagnosis(&packer->lacking.items[i]->record, 0);

		warn_user("not packed: %s", diagnosis);
	}
	if (packer->lacking.count > MAX_COMPLAINTS)
		warn_user("not packed: %zu more files", packer->lacking.count - MAX_COMPLAINTS);
	vec_free(&packer->lacking);
	vec_free(&packer->growing);
	vec_free(&packer->buffer);
	vec_free(&packer->new_ids);
	names_free(&packer->packed);
	ZSTD_freeCCtx(packer->zstd);
	image_cache_free(packer->image_cache);
	free(packer);
}
