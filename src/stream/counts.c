#include "stream/counts.h"

#include "base/cursor.h"

#define ENTRIES_PER_FRAME ((size_t)16384)

static const uint16_t entry_sizes[COUNTS_KIND_COUNT] = {
	[COUNTS_RANGES] = sizeof(struct counts_range),
	[COUNTS_BRANCHES] = sizeof(struct counts_branch),
	[COUNTS_CONDITIONS] = sizeof(struct counts_condition),
	[COUNTS_SEGMENTS] = sizeof(struct counts_segment),
	[COUNTS_FUNCTIONS] = sizeof(struct counts_function),
	[COUNTS_ROWS] = sizeof(struct counts_row),
	[COUNTS_BLOCKS] = sizeof(struct counts_range),
	[COUNTS_RETURNS] = sizeof(struct counts_amount),
	[COUNTS_CYCLES] = sizeof(struct counts_amount),
	[COUNTS_TIME] = sizeof(struct counts_amount),
	[COUNTS_GAPS] = sizeof(struct counts_gap),
};

struct error *counts_parse(const struct frame *frame, struct counts *counts)
{
	struct cursor cursor = cursor_over(frame->payload.data, frame->payload.size);
	const struct counts_header *header = cursor_take(&cursor, sizeof(*header));

	if (!header)
		return error_new("a counts frame has no header");
	*counts = (struct counts){ *header, cursor.at, 0 };
	if (header->kind >= COUNTS_KIND_COUNT)
		return NULL;
	if (header->entry_size < entry_sizes[header->kind] ||
	    header->entry_size % sizeof(uint64_t) || cursor.left % header->entry_size)
		return error_new("bad entry size in a counts frame");
	counts->count = cursor.left / header->entry_size;
	return NULL;
}

void counts_write(struct output *out, uint32_t image, enum counts_kind kind, const void *entries,
		  size_t count)
{
	struct counts_header header = { image, (uint16_t)kind, entry_sizes[kind] };

	for (size_t done = 0; done < count; done += ENTRIES_PER_FRAME) {
		struct bytes parts[] = {
			{ (const uint8_t *)&header, sizeof(header) },
			{ (const uint8_t *)entries + done * header.entry_size,
			  MIN(count - done, ENTRIES_PER_FRAME) * header.entry_size },
		};

		frame_write(out, FRAME_COUNTS, parts, ARRAY_SIZE(parts));
	}
}
