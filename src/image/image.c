#include "image/image.h"

#include <stdatomic.h>

#define PAGE (16 * KIB)
#define BUCKETS 512

/*
 * Code is copied from a file on disk a page at a time, so that a build that overwrites or truncates
 * the file can neither change what has been decoded nor raise SIGBUS.
 */
struct code_page {
	struct code_page *next;
	uint64_t offset;
	size_t size;
	uint8_t bytes[PAGE];
};

/* Pages are only ever added, at the head of a list, so readers need no lock. */
struct code_pages {
	_Atomic(struct code_page *) buckets[BUCKETS];
	atomic_flag warned;
};

static const struct binary *code_of(const struct image *image)
{
	return image->kcore ?: image->linked ?: image->file;
}

void image_index_code(struct image *image)
{
	const struct binary *code = code_of(image);

	ranges_index(&image->known);
	if (!image->pages && code && (code->on_disk || code->grows))
		image->pages = xcalloc(1, sizeof(*image->pages));
}

void image_free(struct image *image)
{
	struct binary *all[] = { image->file,  image->refused, image->debug_file, image->supplement,
				 image->kcore, image->linked,  image->excerpt };

	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		binary_close(all[i]);
	for (size_t i = 0; image->pages && i < BUCKETS; i++) {
		for (struct code_page *page = image->pages->buckets[i], *next; page; page = next) {
			next = page->next;
			free(page);
		}
	}
	free(image->pages);
	vec_free(&image->known);
	free(image->storage);
	free(image);
}

/* The last page of a file that grows is read again if it lacks the `wanted` bytes. */
static const struct code_page *page_at(struct code_pages *pages, const struct binary *code,
				       uint64_t offset, size_t wanted)
{
	_Atomic(struct code_page *) *bucket = &pages->buckets[offset / PAGE % BUCKETS];
	struct code_page *page = atomic_load_explicit(bucket, memory_order_acquire);

	while (page && page->offset != offset)
		page = page->next;
	if (page && (page->size >= wanted || !code->grows))
		return page;

	struct code_page *fresh = xrealloc(NULL, 1, sizeof(*fresh));

	fresh->offset = offset;
	fresh->size = binary_read(code, offset, fresh->bytes, PAGE);
	if (page && fresh->size <= page->size) {
		free(fresh);
		return page;
	}
	if (!fresh->size && !code->grows && !atomic_flag_test_and_set(&pages->warned))
		warn_user(
			"%s: changed while it was being decoded, so the rest of its code is not known",
			code->name);
	fresh->next = *bucket;
	while (!atomic_compare_exchange_weak(bucket, &fresh->next, fresh))
		continue;
	return fresh;
}

/* May stop early, at the end of a page. */
static size_t read_code(const struct image *image, uint64_t place, void *to, size_t size)
{
	if (!image->pages)
		return binary_read(code_of(image), place, to, size);

	size_t skipped = place % PAGE;
	const struct code_page *page =
		page_at(image->pages, code_of(image), place - skipped, MIN(skipped + size, PAGE));

	size = MIN(size, subtract_saturating(page->size, skipped));
	if (size)
		memcpy(to, page->bytes + skipped, size);
	return size;
}

size_t image_read(const struct image *image, uint64_t offset, void *to, size_t size)
{
	uint64_t at = offset, end = add_saturating(offset, size);

	for (size_t got = 1; got && at < end; at += got) {
		uint64_t until = end;
		const struct range *range = ranges_find(&image->known, at, &until);

		got = range ? read_code(image, range->value + (at - range->start),
					(uint8_t *)to + (at - offset), until - at)
			    : 0;
	}
	return at - offset;
}

uint64_t image_offset_of_map(const struct image *image, uint64_t start, uint64_t offset)
{
	switch (image->record.kind) {
	case IMAGE_KERNEL:
		if (image->trampoline.end && start == image->trampoline.value)
			return image->trampoline.start;
		return start - image->record.slide;
	case IMAGE_MODULE:
	case IMAGE_GENERATED:
		return start - image->record.slide;
	case IMAGE_ANONYMOUS:
		return start;
	default:
		return offset;
	}
}

bool image_enters_at(const struct image *image, uint64_t offset)
{
	const struct binary *file = image->file;
	uint64_t entry;

	/* Bit 0 says that the entry point is Thumb code. */
	return image->record.kind == IMAGE_ELF && file && file->entry &&
	       binary_offset_of(file, file->entry & ~UINT64_C(1), &entry) && entry == offset;
}
