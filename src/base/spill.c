#include "base/spill.h"

#include <unistd.h>
#include <zstd.h>

#include "base/file.h"

#define MALLOC_OVERHEAD 24
#define WORTH_COMPRESSING 512
#define WORTH_DISCARDING (8 * KIB)
#define WRITE_SIZE (256 * KIB)

static struct error *make_room(struct spill *spill)
{
	size_t size = spill->unwritten.count;

	if (!spill->has_file)
		TRY(file_open_temporary(spill->directory, &spill->fd));
	spill->has_file = true;
	if (size < WRITE_SIZE)
		return NULL;
	if (!file_write_at(spill->fd, spill->unwritten.items, size, spill->file_size - size))
		return error_system("cannot spill to a temporary file in %s",
				    file_temporary_directory(spill->directory));
	spill->unwritten.count = 0;
	return NULL;
}

static struct error *put_on_disk(struct spill *spill, const uint8_t *data, struct spilled *item)
{
	TRY(make_room(spill));

	uint8_t *to = vec_reserve(&spill->unwritten, item->size);
	size_t size = item->size;

	if (spill->compress && size >= WORTH_COMPRESSING) {
		spill->compressor = spill->compressor ?: must_have(ZSTD_createCCtx());
		/* This fails for lack of room, with a huge size, unless the result is smaller. */
		size = ZSTD_compressCCtx(spill->compressor, to, size - 1, data, size, 1);
	}
	if (size >= item->size)
		memcpy(to, data, size = item->size);
	item->offset = spill->file_size;
	item->size_on_disk = (uint32_t)size;
	spill->unwritten.count += size;
	spill->file_size += size;
	spill->count_on_disk++;
	return NULL;
}

struct error *spill_put(struct spill *spill, struct bytes head, struct bytes body,
			struct spilled *item)
{
	size_t size = head.size + body.size;
	uint8_t *data = xrealloc(NULL, size, 1);

	if (head.size)
		memcpy(data, head.data, head.size);
	if (body.size)
		memcpy(data + head.size, body.data, body.size);
	*item = (struct spilled){ .memory = data, .size = (uint32_t)size };

	/* What comes last is usually needed last, so the new string is the one to go to disk. */
	if (!size || spill->memory_used + size + MALLOC_OVERHEAD <= spill->memory_limit) {
		spill->memory_used += size + MALLOC_OVERHEAD;
		return NULL;
	}

	struct error *error = put_on_disk(spill, data, item);

	free(data);
	return error;
}

struct error *spill_read(struct spill *spill, struct spilled item, void *to)
{
	if (!item.size_on_disk) {
		if (item.size)
			memcpy(to, item.memory, item.size);
		return NULL;
	}

	uint64_t written = spill->file_size - spill->unwritten.count;
	bool compressed = item.size_on_disk < item.size;
	uint8_t *raw = compressed ? vec_reserve(&spill->scratch, item.size_on_disk) : to;

	if (item.offset >= written)
		memcpy(raw, spill->unwritten.items + (item.offset - written), item.size_on_disk);
	else if (!file_read_at(spill->fd, raw, item.size_on_disk, item.offset))
		return error_system("cannot read back a temporary file");
	if (!compressed)
		return NULL;
	spill->expander = spill->expander ?: must_have(ZSTD_createDCtx());
	if (ZSTD_decompressDCtx(spill->expander, to, item.size, raw, item.size_on_disk) !=
	    item.size)
		return error_new("a temporary file was damaged on disk");
	return NULL;
}

struct error *spill_take(struct spill *spill, struct spilled item, void *to)
{
	struct error *error = spill_read(spill, item, to);

	spill_drop(spill, item);
	return error;
}

void spill_drop(struct spill *spill, struct spilled item)
{
	if (!item.size_on_disk) {
		spill->memory_used -= item.size + MALLOC_OVERHEAD;
		free(item.memory);
	} else if (--spill->count_on_disk == 0) {
		if (spill->file_size > spill->unwritten.count)
			file_discard(spill->fd, 0, spill->file_size);
		spill->file_size = spill->unwritten.count = 0;
	} else if (item.size_on_disk >= WORTH_DISCARDING) {
		file_discard(spill->fd, item.offset, item.size_on_disk);
	}
}

void spill_free(struct spill *spill)
{
	if (spill->has_file)
		close(spill->fd);
	vec_free(&spill->unwritten);
	vec_free(&spill->scratch);
	ZSTD_freeCCtx(spill->compressor);
	ZSTD_freeDCtx(spill->expander);
}
