#include "order/store.h"

#include <unistd.h>
#include <zstd.h>

#include "base/file.h"

/* What malloc adds to each string. */
#define OVERHEAD 24

#define WORTH_COMPRESSING 512
#define WRITE_SIZE (256 * KIB)

static struct error *write_out(struct store *store)
{
	size_t size = store->unwritten.count;

	if (!file_write_at(store->fd, store->unwritten.items, size, store->file_size - size))
		return error_system("cannot spill trace to a temporary file");
	store->unwritten.count = 0;
	return NULL;
}

static struct error *spill(struct store *store, const uint8_t *data, struct stored *stored)
{
	if (!store->has_file) {
		TRY(file_open_temporary(store->directory, &store->fd));
		store->has_file = true;
		store->compressor = must_have(ZSTD_createCCtx());
		store->expander = must_have(ZSTD_createDCtx());
	}
	if (store->unwritten.count >= WRITE_SIZE)
		TRY(write_out(store));

	uint8_t *to = vec_reserve(&store->unwritten, stored->size);
	size_t size = stored->size;

	/* It fails for lack of room unless the result is smaller. */
	if (size >= WORTH_COMPRESSING)
		size = ZSTD_compressCCtx(store->compressor, to, size - 1, data, size, 1);
	if (size >= stored->size)
		memcpy(to, data, size = stored->size);
	stored->offset = store->file_size;
	stored->size_on_disk = (uint32_t)size;
	store->unwritten.count += size;
	store->file_size += size;
	store->spilled_count++;
	return NULL;
}

struct error *store_put(struct store *store, struct bytes head, struct bytes body,
			struct stored *stored)
{
	size_t size = head.size + body.size;
	uint8_t *data = xrealloc(NULL, size, 1);

	if (head.size)
		memcpy(data, head.data, head.size);
	memcpy(data + head.size, body.data, body.size);
	*stored = (struct stored){ .memory = data, .size = (uint32_t)size };

	/* What comes last is needed last, so it is the newcomer that goes to disk. */
	if (store->memory_used + size + OVERHEAD <= store->memory_limit) {
		store->memory_used += size + OVERHEAD;
		return NULL;
	}

	struct error *error = spill(store, data, stored);

	free(data);
	return error;
}

static struct error *read_back(struct store *store, struct stored stored, uint8_t *to)
{
	uint64_t written = store->file_size - store->unwritten.count;
	bool compressed = stored.size_on_disk < stored.size;
	uint8_t *raw = compressed ? vec_reserve(&store->packed, stored.size_on_disk) : to;

	if (stored.offset >= written)
		memcpy(raw, store->unwritten.items + (stored.offset - written),
		       stored.size_on_disk);
	else if (!file_read_at(store->fd, raw, stored.size_on_disk, stored.offset))
		return error_system("cannot read spilled trace");
	if (compressed && ZSTD_decompressDCtx(store->expander, to, stored.size, raw,
					      stored.size_on_disk) != stored.size)
		return error_new("spilled trace was damaged on disk");
	return NULL;
}

struct error *store_take(struct store *store, struct stored stored, void *to)
{
	struct error *error = NULL;

	if (stored.size_on_disk)
		error = read_back(store, stored, to);
	else
		memcpy(to, stored.memory, stored.size);
	store_drop(store, stored);
	return error;
}

void store_drop(struct store *store, struct stored stored)
{
	if (!stored.size_on_disk) {
		store->memory_used -= stored.size + OVERHEAD;
		free(stored.memory);
	} else if (--store->spilled_count == 0) {
		store->file_size = store->unwritten.count = 0;
	} else if (stored.size_on_disk >= 8 * KIB) {
		file_discard(store->fd, stored.offset, stored.size_on_disk);
	}
}

void store_free(struct store *store)
{
	if (store->has_file)
		close(store->fd);
	vec_free(&store->unwritten);
	vec_free(&store->packed);
	ZSTD_freeCCtx(store->compressor);
	ZSTD_freeDCtx(store->expander);
}
