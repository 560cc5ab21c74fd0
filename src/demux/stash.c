#include "demux/stash.h"

#include <unistd.h>

#include "base/file.h"

#define MEMORY_LIMIT (32 * MIB)

/* Smaller items are not worth a system call, and their number is limited. */
#define SMALLEST_ON_DISK 64

static struct error *spill(struct stash *stash, struct bytes bytes, struct stashed *item)
{
	if (!stash->has_file)
		TRY(file_open_temporary(NULL, &stash->fd));
	stash->has_file = true;
	if (!file_write_at(stash->fd, bytes.data, bytes.size, stash->file_size))
		return error_system("cannot hold trace in a temporary file");
	item->position = stash->file_size;
	stash->file_size += bytes.size;
	return NULL;
}

struct stashed stash_put(struct stash *stash, struct bytes bytes)
{
	struct stashed item = { .size = bytes.size };

	stash->bytes += bytes.size;
	stash->items++;
	if (!stash->error && (stash->bytes > STASH_MAX_BYTES || stash->items > STASH_MAX_ITEMS))
		stash->error = error_new("too much trace waits for its AUX records; the limit is "
					 "%" PRIu64 " GiB in %u pieces",
					 STASH_MAX_BYTES >> 30, STASH_MAX_ITEMS);
	if (!stash->error && stash->memory > MEMORY_LIMIT && bytes.size >= SMALLEST_ON_DISK) {
		stash->error = spill(stash, bytes, &item);
		if (!stash->error)
			return item;
	}
	item.data = xmemdup(bytes.size ? bytes.data : (const void *)"", MAX(bytes.size, 1));
	stash->memory += item.size;
	return item;
}

const uint8_t *stash_get(struct stash *stash, struct stashed *item)
{
	if (item->data)
		return item->data;
	item->data = xcalloc(item->size, 1);
	stash->memory += item->size;
	if (!file_read_at(stash->fd, item->data, item->size, item->position) && !stash->error)
		stash->error = error_system("cannot read trace back from a temporary file");
	file_discard(stash->fd, item->position, item->size);
	return item->data;
}

void stash_drop(struct stash *stash, struct stashed *item)
{
	stash->memory -= item->data ? item->size : 0;
	stash->bytes -= item->size;
	stash->items--;
	free(item->data);
}

void stash_free(struct stash *stash)
{
	if (stash->has_file)
		close(stash->fd);
	error_free(stash->error);
}
