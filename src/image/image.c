#include "image/image.h"

size_t image_read(const struct image *image, uint64_t offset, void *to, size_t size)
{
	const struct binary *code = image->kcore ?: image->linked ?: image->file;
	uint64_t at = offset, end = add_saturating(offset, size);

	while (at < end) {
		uint64_t until = end;
		const struct range *range = ranges_find(&image->known, at, &until);

		if (!range)
			break;
		memcpy((uint8_t *)to + (at - offset),
		       code->bytes.data + range->value + (at - range->start), until - at);
		at = until;
	}
	return at - offset;
}

bool image_enters_at(const struct image *image, uint64_t offset)
{
	const struct binary *file = image->file;
	uint64_t entry;

	/* Bit 0 says that the entry point is Thumb code. */
	return image->record.kind == IMAGE_ELF && file && file->entry &&
	       binary_offset_of(file, file->entry & ~UINT64_C(1), &entry) && entry == offset;
}
